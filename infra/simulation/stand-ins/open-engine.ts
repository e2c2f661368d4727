import type { VolumeTools } from "@baton/core";
import type { Engine } from "@baton/engine";
import { SimulatedEngine } from "../machine/engine.ts";
import { currentProcess } from "../process.ts";

export function openEngine(endpoint: string): Engine & VolumeTools {
  const caller = currentProcess();
  const machine = caller.world.machines.find(({ name, address }) =>
    endpoint.startsWith("unix://") ? name === caller.host : endpoint.includes(`/${address}:`),
  );
  const engine = new SimulatedEngine(caller, machine);
  return Object.assign(engine, engine.volumeTools());
}
