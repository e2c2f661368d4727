// After a move, a volume of the same name is on two nodes. No task may start on the old copy.
import type { Node } from "../model/node.ts";
import type { Pin } from "../model/service.ts";
import type { MovedVolume } from "../model/volume.ts";
import { anonymousVolumePrefix, localData } from "../placement/data.ts";
import type { PassView } from "../planner/pass.ts";
import { pinnedVolumes, volumeName } from "./users.ts";

const markedLists = new WeakMap<Node[], Node[]>();

/** A pass asks once for each slot and node, and mostly there are none. */
function markedOf(nodes: Node[]): Node[] {
  if (!markedLists.has(nodes))
    markedLists.set(
      nodes,
      nodes.filter(({ movedVolumes }) => movedVolumes),
    );
  return markedLists.get(nodes)!;
}

export const markOf = (node: Node | undefined, volume: string): MovedVolume | undefined =>
  node?.movedVolumes && Object.hasOwn(node.movedVolumes, volume) ? node.movedVolumes[volume] : undefined;

/** The id of the node that has the real data of one node's volume. Each move is later than the one before it. */
export function homeOf(nodes: Node[], volume: string, node: string): string {
  for (let [home, since] = [node, 0]; ;) {
    const mark = markOf(
      nodes.find(({ id }) => id === home),
      volume,
    );
    if (!mark || mark.at <= since) return home;
    [home, since] = [mark.to, mark.at];
  }
}

export const isOldCopy = (nodes: Node[], volume: string, node: Node): boolean =>
  node.movedVolumes !== undefined && homeOf(nodes, volume, node.id) !== node.id;

export function withMarks(node: Node, volumes: string[], mark: MovedVolume | null): Node {
  const others = Object.entries(node.movedVolumes ?? {}).filter(([name]) => !volumes.includes(name));
  const marks = [...others, ...(mark ? volumes.map((name) => [name, mark] as const) : [])];
  return { ...node, movedVolumes: marks.length > 0 ? Object.fromEntries(marks) : undefined };
}

/** A path on the host does not move. */
export const pinnedTo = (pin: Pin, node: string): Pin => ({
  ...pin,
  node,
  data: pin.data.filter((data) => !data.startsWith("/")),
});

/** Pins as they are once they have followed their volumes. A store that has lost writes may still have the old ones. */
export function followMoves(pins: Pin[], nodes: Node[]): Pin[] {
  const marked = markedOf(nodes);
  if (marked.length === 0) return pins;
  return pins.map((pin) => {
    const node = marked.find(({ id }) => id === pin.node);
    const homes = node ? pinnedVolumes(pin, node).map((volume) => homeOf(nodes, volume, node.id)) : [];
    const home = homes.find((id) => id !== pin.node && nodes.some((one) => one.id === id));
    return home ? pinnedTo(pin, home) : pin;
  });
}

/** A placement filter. A slot with no pin, as after lost writes, goes to where its volume has moved. */
export function movedVolumeRejection({ input, spec }: PassView, slot: string, node: Node): string | undefined {
  const { nodes, pins, service } = input;
  const marked = markedOf(nodes);
  if (marked.length === 0) return undefined;
  const own = { service: service.name, slot };
  const named = localData(spec.template, service.name, slot).map((data) => volumeName(data, own, node, service));
  // Only the node can tell which anonymous volumes the image declares.
  const anonymous = marked
    .flatMap(({ movedVolumes }) => Object.keys(movedVolumes!))
    .filter((name) => name.startsWith(anonymousVolumePrefix(service.name, slot)));
  for (const volume of [...named, ...anonymous]) {
    if (isOldCopy(nodes, volume, node)) return `has only an old copy of ${volume} (see: baton volume ls)`;
    if (spec.mode === "global" || pins.some((pin) => pinnedVolumes(pin, node).includes(volume))) continue;
    const homes = marked.filter((one) => isOldCopy(nodes, volume, one)).map(({ id }) => homeOf(nodes, volume, id));
    const home = nodes.find(({ id, removing }) => homes.includes(id) && !removing);
    if (home && !homes.includes(node.id)) return `does not have ${volume}, which was moved to ${home.name}`;
  }
  return undefined;
}
