import type { VolumeRemoval, VolumeTools } from "@baton/core";
import { EngineError } from "@baton/engine";
import type { Process } from "../process.ts";
import { type EngineCall, startCopier } from "./copier.ts";
import { type Machine, refused } from "./machine.ts";

/** Returns false if the volume is in use. */
function remove(caller: Process, machine: Machine, name: string, removal: VolumeRemoval | undefined): boolean {
  const { world, volumes } = machine;
  for (const notice of volumes.notices.values()) if (removal?.guards.includes(notice.guard!)) delete notice.guard;
  const volume = volumes.byName.get(name);
  const isInUse = volume !== undefined && volumes.isInUse(name);
  if (removal) volumes.notices.delete(removal.notice);
  if (isInUse) volumes.guard(name);
  else if (volume) {
    world.note(`${caller.name} removes ${name} on ${machine.name}`);
    world.observer?.erasing(machine, volume.folder);
    volumes.byName.delete(name);
  }
  return !isInUse;
}

/** The calls of a simulated engine that volume operations make. */
export const volumeTools = (caller: Process, call: EngineCall): VolumeTools => ({
  listVolumes: () => call(10, ({ volumes }) => volumes.list()),
  createVolume: (name, options) => call(20, ({ volumes }) => volumes.create(name, options)),
  announceRemoval: (name) => call(20, ({ volumes }) => volumes.announceRemoval(name)),
  withdrawRemoval: ({ notice }) => call(20, ({ volumes }) => void volumes.notices.delete(notice)),
  removeVolume: (name, removal) =>
    call(40, (machine) => {
      const arrive = (): boolean => remove(caller, machine, name, removal);
      if (machine.world.delaysRemoval?.(`${name} on ${machine.name}`, arrive))
        throw new EngineError("unreachable", "Docker did not answer");
      if (!arrive()) throw refused("volume is in use");
    }),
  markMoved: (name, moved, at) =>
    call(20, ({ world, name: node, volumes: { marks } }) => {
      if ((marks.get(name)?.at ?? 0) > at) return;
      world.note(`${caller.name} ${moved ? "marks" : "unmarks"} ${name} on ${node}`);
      if (moved) marks.set(name, moved);
      else marks.delete(name);
    }),
  startCopier: (request, signal) => startCopier(caller, call, request, signal),
  removeCopiers: (operation) =>
    call(40, ({ volumes: { copiers } }) => {
      for (const copier of copiers) if (copier.operation === operation) copiers.delete(copier);
    }),
});
