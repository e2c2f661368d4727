export * from "../model/volume.ts";
export * from "./begin.ts";
export * from "./listing.ts";
export { followMoves, isOldCopy, markOf, pinnedTo, withMarks } from "./moved.ts";
export * from "./plan-operation.ts";
export { tiedTo, usersOf, type VolumeCluster } from "./scope.ts";
export { pinnedVolumes, volumeName } from "./users.ts";
