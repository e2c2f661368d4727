import { Store } from "@baton/store";
import { EdgeStore } from "@baton/store/edge";
import type { WithSubject } from "../../../packages/store/src/testing/subject.ts";
import { logOf, storeSettings } from "../history/settings.ts";
import { Process } from "../process.ts";
import { World } from "../world.ts";

/** It has to be bundled, for the store to get its stand-ins. */
export const withSimulatedRedis: WithSubject = async (body) => {
  const world = new World(1);
  const { redis, clock } = world;
  const caller = new Process(world, "test", "n1");
  const wait = (ms: number) => new Promise<void>((resolve) => caller.after(ms, resolve));
  let outcome: Promise<void> | undefined;
  caller.after(0, () => {
    const running = body({
      open: () => new Store(storeSettings(caller), logOf(caller)),
      openEdge: () => new EdgeStore(storeSettings(caller), logOf(caller)),
      wait,
      kill: async () => redis.stop(),
      start: async () => redis.start(),
      flush: async () => redis.restore(),
      save() {
        const snapshot = redis.snapshot();
        return () => redis.restore(snapshot);
      },
    });
    const end = () => (outcome = running);
    running.then(end, end).catch(() => {});
  });
  await clock.run(600_000, () => outcome !== undefined);
  if (world.violation || !outcome) throw new Error(world.violation?.message ?? "The test never ended.");
  return outcome;
};
