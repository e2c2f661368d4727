import type { VolumeTools } from "@baton/core";
import type { Process } from "../process.ts";
import { type EngineCall, startCopier } from "./copier.ts";
import { refused } from "./machine.ts";

/** The calls of a simulated engine that volume operations make. */
export const volumeTools = (caller: Process, call: EngineCall): VolumeTools => ({
  listVolumes: () => call(10, ({ volumes }) => volumes.list()),
  createVolume: (name, options) => call(20, ({ volumes }) => volumes.create(name, options)),
  removeVolume: (name) =>
    call(40, (machine) => {
      const { world, volumes } = machine;
      const volume = volumes.byName.get(name);
      if (!volume) return;
      if (volumes.isInUse(name)) throw refused("volume is in use");
      world.note(`${caller.name} removes ${name} on ${machine.name}`);
      world.observer?.erasing(machine, volume.folder);
      volumes.byName.delete(name);
    }),
  markMoved: (name, moved) =>
    call(20, (machine) => {
      machine.world.note(`${caller.name} ${moved ? "marks" : "unmarks"} ${name} on ${machine.name}`);
      if (moved) machine.volumes.marks.set(name, moved);
      else machine.volumes.marks.delete(name);
    }),
  startCopier: (request, signal) => startCopier(caller, call, request, signal),
  removeCopiers: (operation) =>
    call(40, ({ volumes: { copiers } }) => {
      for (const copier of copiers) if (copier.operation === operation) copiers.delete(copier);
    }),
});
