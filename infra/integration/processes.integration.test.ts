import {
  idsOf,
  installBaton,
  listed,
  localEngine,
  mostAtOnce,
  startRedisProcess,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { afterEach, expect, test } from "vitest";
import { Stack } from "./testing/stack.ts";

const daemons = [];
afterEach(() => Promise.all(daemons.splice(0).map((daemon) => daemon.kill())));

/** Redis, the API, the edge and one worker, each a process of its own. */
async function startApart() {
  const baton = await installBaton({ BATON_REDIS_URL: (await startRedisProcess()).url });
  const serve = (role) => {
    daemons.push(baton.serve([role]));
    return daemons.at(-1);
  };
  const [worker] = ["worker", "api", "edge"].map((role) => serve(role));
  await baton.ready();
  return { stack: await Stack.on(baton), serve, worker };
}

test("workers that are killed again and again finish an update with nothing done twice", async () => {
  const { stack, serve, worker } = await startApart();
  const workers = [worker, serve("worker")];
  const timing = { BOOT_MS: 1000, SHUTDOWN_MS: 1000 };
  const keys = { replicas: 6, update: { parallelism: 2, order: "start-first" } };
  await stack.deploy({ VERSION: "v1", ...timing }, keys);
  const traffic = stack.traffic();

  const deploying = stack.deploy({ VERSION: "v2", ...timing }, keys);
  // Each kill follows something that a worker just did, so it falls between a call to Docker and its record.
  const marks = () =>
    stack.history.created(stack.name).reduce((sum, life) => sum + 1 + life.starts + life.signals.length, 0);
  for (const [round, mark] of [13, 15, 17, 19, 21, 23, 25, 27].entries()) {
    await until("the update to advance", () => marks() >= mark);
    await workers[round % 2].kill();
    workers[round % 2] = serve("worker");
  }
  await deploying;

  expect(await traffic.stop()).toEqual([]);
  expect(versionsOf(await stack.running())).toEqual(Array(6).fill("v2"));
  expect(stack.history.created(stack.name).map(({ starts }) => starts)).toEqual(Array(12).fill(1));
  expect(mostAtOnce(await stack.started())).toBeLessThanOrEqual(8);
});

test("a frozen worker that wakes after another went on stops nothing and leaves nothing", async () => {
  const { stack, serve, worker: frozen } = await startApart();
  const keys = { replicas: 3, update: { parallelism: 0 } };
  await stack.deploy({ VERSION: "v1" }, keys);
  const traffic = stack.traffic();
  const superseded = stack.attempt({ VERSION: "v2" }, { ...keys, update: { parallelism: 0, monitor: "3m" } });
  await until("a v2 to be created", () => stack.history.created(stack.name).length > 3);

  frozen.signal("SIGSTOP");
  const other = serve("worker");
  await stack.deploy({ VERSION: "v3" }, keys);
  const current = await stack.running();
  frozen.signal("SIGCONT");
  await other.stop();
  await stack.scale(4);

  const { docker } = await localEngine();
  const containers = () => docker.listContainers({ all: true, filters: { name: [stack.service] } });
  await until("only four containers to exist", async () => (await containers()).length === 4);
  expect((await superseded).code).toBe(1);
  expect(await traffic.stop()).toEqual([]);
  expect(idsOf(await stack.running())).toEqual(expect.arrayContaining(idsOf(current)));
  expect(current.flatMap(({ signals }) => signals)).toEqual([]);
});

test.each([
  ["frozen", (worker) => worker.signal("SIGSTOP"), (worker) => worker.signal("SIGCONT")],
  ["dead", (worker) => worker.kill(), (_worker, serve) => serve("worker")],
])("a container that was restarted while the worker was %s is replaced", async (_, leave, comeBack) => {
  const { stack, serve, worker } = await startApart();
  // With an address, its port is published, and a restart changes it.
  const [node] = await listed(stack.baton, "node", "ls");
  await succeeds(stack.baton.cli("node", "update", "--address", "127.0.0.1", node.name));
  await stack.deploy({ VERSION: "v1" }, { replicas: 1 });
  const [{ id }] = await stack.running();

  await leave(worker);
  await (await localEngine()).docker.getContainer(id).restart();
  comeBack(worker, serve);

  const [first, second] = await stack.untilStarted("v1", 2);
  expect([first.starts, first.removedAt <= second.startedAt]).toEqual([2, true]);
});
