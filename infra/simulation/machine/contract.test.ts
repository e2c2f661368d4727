import { afterAll } from "vitest";
import { engineContract } from "../../../packages/engine/src/testing/contract.ts";
import { Process } from "../process.ts";
import { type App, World } from "../world.ts";
import { SimulatedEngine } from "./engine.ts";
import { Machine } from "./machine.ts";

const world = new World(1);
const ticking = setInterval(() => void world.clock.run(20), 1);
afterAll(() => clearInterval(ticking));

const app: App = { bootMs: 10, shutdownMs: 10 };
const commandOf = (traits: Partial<App>) => [JSON.stringify({ ...app, ...traits })];

engineContract(async () => {
  const machine = new Machine(world);
  const pinned = `sha256:${"a".repeat(64)}`;
  world.registry.set("local:1", { pinned, app, pullMs: 0 });
  machine.images.add(pinned);
  return {
    engine: new SimulatedEngine(new Process(world, "test", machine.name), machine),
    image: "local:1",
    uniqueName: (word) => `${word}-${world.random.hex(8)}`,
    staying: (...prints) => commandOf({ prints }),
    exiting: (code) => commandOf({ exit: { afterMs: 10, code } }),
    check: (output, code) => ["CMD", "say", output, `${code}`],
    hangingCheck: ["CMD", "hang"],
  };
});
