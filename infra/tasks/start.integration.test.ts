import { join } from "node:path";
import {
  appImage,
  appService,
  Daemon,
  freePort,
  History,
  installBaton,
  localEngine,
  repository,
  request,
  sealed,
  succeeds,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { expect, test } from "vitest";

const npmStart = (env, ...args) =>
  new Daemon("start", [process.execPath, join(repository, "infra/run.mjs"), "start", ...args], env);
const untilDeployed = (daemon) => daemon.unlessEnded(until("the deploy", () => daemon.output().includes("Ctrl-C")));

// On a user's own engine, the example may be running for real.
test.runIf(sealed)("it deploys the example, Ctrl-C leaves it running, and a second start adopts it", async () => {
  const [baton, port] = [await installBaton(), await freePort()];
  const history = await History.record(await localEngine());
  const env = { ...baton.env, HELLO_PORT: `${port}` };

  const first = npmStart(env);
  await untilDeployed(first);
  const [, address] = /hello_web is at (\S+)/.exec(first.output());
  const [, suggestion] = /baton\.js (scale .*)/.exec(first.output());
  expect(await (await fetch(address)).text()).toMatch(/^Hello from /);
  await succeeds(baton.cli(...suggestion.split(" ")));
  expect((await first.stop("SIGINT")).code).toBe(0);

  const second = npmStart(env);
  await untilDeployed(second);
  await history.caughtUp();
  expect((await fetch(address)).status).toBe(200);
  expect(history.started("hello").map(({ signals }) => signals)).toEqual([[], [], []]);
  await second.stop();
});

test("it deploys the file that it is given, from where the command was typed", async () => {
  const [baton, port, name] = [await installBaton(), await freePort(), uniqueName("mine")];
  await appImage();
  const file = baton.file(JSON.stringify({ name, services: { web: appService({ VERSION: "v1" }, { port }) } }));

  const start = npmStart({ ...baton.env, INIT_CWD: join(file, "..") }, file.split("/").at(-1));
  await untilDeployed(start);

  expect(start.output()).toContain(`${name}_web is at http://127.0.0.1:${port}`);
  expect((await request(port)).version).toBe("v1");
  await start.stop();
});

test("a wrong file ends it before anything starts", async () => {
  const baton = await installBaton();

  const start = npmStart(baton.env, baton.file("services:\n  web:\n    image: [1]\n"));

  expect((await start.exited).code).toBe(2);
  expect(start.output()).toMatch(/\.yml:3/);
  expect(start.output()).not.toContain("Starting");
});
