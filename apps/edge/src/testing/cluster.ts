// Real edge processes on a real Redis. The test writes the route table that the planner normally would.
import { execFileSync } from "node:child_process";
import { atEnd, installBaton, startRedisProcess, until } from "@baton/infra/bed";
import { hostId, routes, Store } from "@baton/store";
import { onTestFinished } from "vitest";
import { service } from "./edge.ts";

const quiet = { info() {}, warn() {}, error() {} };

export const childrenOf = ({ pid }) =>
  execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/).map(Number))
    .filter(([, parent]) => parent === pid)
    .map(([child]) => child);

export async function startCluster() {
  const redis = await startRedisProcess();
  const baton = await installBaton({ BATON_REDIS_URL: redis.url, DOCKER_HOST: "unix:///nowhere" });
  const store = new Store({ redisUrl: redis.url, dataDir: baton.env.BATON_DATA_DIR }, quiet);
  atEnd(() => store.close());
  await until("Redis", () => store.connection.ready);

  const onThisHost = (entry) => ({
    ...entry,
    targets: entry.targets.map((target) => ({ ...target, direct: { ...target.direct, host: hostId() } })),
  });
  return {
    redis,
    store,
    env: baton.env,
    serve(env = {}) {
      const daemon = baton.serve(["edge"], { env });
      onTestFinished(() => daemon.kill());
      return daemon;
    },
    async write({ ports = [], routes: shared = [], ...fields }) {
      await store.presence.edges();
      const { generation } = store.connection;
      const entry = service({ generation, ports: ports.map(onThisHost), routes: shared.map(onThisHost), ...fields });
      await store.documents.transact((transaction) => transaction.put(routes, entry.service, entry));
    },
    /** The live edges, once they all route by the newest table and `condition` is true of them. */
    edges: (what, condition) =>
      until(what, async () => {
        const [version, edges] = [await store.presence.tableVersion(), await store.presence.edges()];
        return edges.length > 0 && edges.every(({ applied }) => applied >= version) && condition(edges) && edges;
      }),
  };
}

export const listeningOn =
  (key, count = 1) =>
  (edges) =>
    edges.filter(({ listeners }) => listeners[key] === true).length === count;
