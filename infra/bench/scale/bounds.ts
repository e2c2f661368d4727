import { eventsOf, historyOf, releasesOf } from "@baton/store";
import type { Cluster } from "./cluster.ts";

/** What Redis holds of a stack's past, by kind. */
export async function leftovers({ store }: Cluster, stack: string): Promise<Record<string, number>> {
  const { documents, connection } = store;
  const keys = await connection.call((redis) => redis.keys("*"));
  const entries = ({ name }: { name: string }): Promise<number> =>
    connection.call((redis) => redis.xlen(keys.find((key) => key.endsWith(`:${name}`))!));
  return {
    releases: (await documents.ids(releasesOf(stack))).length,
    "removed tasks": await entries(historyOf(`${stack}_app1`)),
    events: await entries(eventsOf(stack)),
    "BullMQ jobs": keys.filter((key) => /:queue:[^:]+:\d+$/.test(key)).length,
    "keys that never expire": await connection.call(async (redis) => {
      const [, all, expiring] = /keys=(\d+),expires=(\d+)/.exec(await redis.info("keyspace"))!;
      return Number(all) - Number(expiring);
    }),
  };
}
