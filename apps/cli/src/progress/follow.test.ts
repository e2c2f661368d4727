import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { asTerminal, cliWith, startClusterAndCli, useBuiltCli } from "../testing/cli.ts";

useBuiltCli();

/** A deploy that has been accepted as release 2, and is rolling out. */
async function rolling(env: NodeJS.ProcessEnv = {}, nodeFlags: string[] = [], ...flags: string[]) {
  const cluster = await startClusterAndCli();
  const { script } = cluster;
  await script.deployed();
  await script.release({ number: 2, state: "rolling" });
  await script.service({ settled: false }, {}, 2);
  const deploy = cliWith({ ...cluster.env, ...env }, nodeFlags)("deploy", ...flags, "shop");
  await script.decide({ outcome: "accepted", release: 2, warnings: ["Mind the volume."] });
  await deploy.says("Mind the volume.");
  return { ...cluster, deploy };
}

test("in a log, a deploy prints each event and job line as it comes, and exits 0 when the release is ready", async () => {
  const { script, deploy } = await rolling();
  const task = { service: "shop_web", slot: "1" };
  await script.event("\x1b[2J  migrated\n::done", { ...task, kind: "output" });
  await deploy.says("migrated");
  await script.event("ready", { ...task, kind: "task" });
  await script.release({ number: 2 });
  const { code, stdout, stderr } = await deploy;
  expect(stdout.replaceAll(/^\d\d:\d\d:\d\d /gm, "")).toBe(
    "shop_web.1 |   migrated\nshop_web.1 | ::done\nshop_web.1: ready\nRelease 2 of shop is ready.\nshop_web answers at http://127.0.0.1:8080\n",
  );
  expect({ code, stderr }).toEqual({ code: 0, stderr: "Warning: Mind the volume.\n" });
});

test.each([
  [{}, true],
  [{ NO_COLOR: "1" }, false],
])("on a terminal with %j, it redraws a row per task", async (env, hasColour) => {
  const { script, deploy } = await rolling(env, asTerminal);
  await script.task({
    id: "t2",
    slot: "2",
    release: 2,
    state: "running",
    probe: { failures: 1, output: "x".repeat(99) },
  });
  await deploy.says("slot 2   n1   release 2   waiting to be healthy");
  await script.release({ number: 2 });
  const { code, stdout } = await deploy;
  expect(code).toBe(0);
  expect(stdout).toMatch(/x….*\x1b\[4A\x1b\[J(\x1b\[32m)?Release 2 of shop is ready/s);
  expect(/\x1b\[\d+m/.test(stdout)).toBe(hasColour);
});

test("a failed deploy exits 1 once it is rolled back, with the exit code, the probe's output and the log", async () => {
  const { script, deploy } = await rolling();
  const ending = { kind: "exited", message: "exited with 3", exitCode: 3, at: Date.now() } as const;
  const traces = { probe: { failures: 2, output: "503 warming up" }, lastLogs: ["\x1b]0;title\x07no database"] };
  await script.task({ id: "t2", release: 2, state: "removed", ending, ...traces });
  await script.release({ number: 2, state: "rolled-back", reason: "slot 1 exited." });
  const { code, stderr } = await deploy;
  expect(code).toBe(1);
  expect(stderr.split("\n").slice(1)).toEqual([
    "shop_web.1 on n1: exited with 3",
    "  Exit code: 3",
    "  Probe output:",
    "    | 503 warming up",
    "  Last log lines:",
    "    | no database",
    "Error: Release 2 of shop failed and was rolled back: slot 1 exited.",
    "",
  ]);
});

test("it keeps waiting through a restart of the API and an outage of Redis", async () => {
  const { script, deploy, stopApi, startApi, stopRedis, startRedis } = await rolling();
  await stopApi();
  await deploy.says("Still trying");
  await stopRedis();
  await startApi();
  await startRedis();
  await script.event("after the outage");
  await script.release({ number: 2 });
  expect(await deploy).toMatchObject({ code: 0, stdout: expect.stringContaining("after the outage") });
});

test("it exits 1 if Redis comes back without the change", async () => {
  const { store, deploy } = await rolling();
  await store.connection.call((redis) => redis.flushall());
  expect(await deploy).toMatchObject({ code: 1, stderr: expect.stringMatching(/Redis lost|no longer on record/) });
});

test("a submission whose answer is lost is sent again, and makes one change", async () => {
  const { url, env, script, logs } = await startClusterAndCli();
  let connections = 0;
  const proxy = createServer((client) => {
    const server = connect(Number(new URL(url).port), "127.0.0.1");
    for (const socket of [client, server]) socket.on("error", () => {});
    client.pipe(server);
    if (connections++ === 0) server.once("data", () => client.destroy());
    else server.pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());

  const deploy = cliWith({ ...env, BATON_URL: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` })(
    "deploy",
    "shop",
  );
  await expect.poll(() => logs.filter((line) => line.includes('"PUT"')), { timeout: 20_000 }).toHaveLength(2);
  expect(await script.pending()).toHaveLength(1);
  await script.release();
  await script.accept();
  expect((await deploy).code).toBe(0);
});

test("--detach returns once it is accepted; --timeout and Ctrl-C say that it goes on", async () => {
  const detached = await rolling({}, [], "--detach");
  expect(await detached.deploy).toMatchObject({ code: 0, stdout: expect.stringContaining("is rolling out") });
  const timed = await detached.cli("rm", "--timeout", "1s", "shop");
  expect(timed).toMatchObject({ code: 1, stderr: expect.stringContaining("Not finished after 1 s") });
  const { deploy } = await rolling();
  deploy.child.kill("SIGINT");
  expect(await deploy).toMatchObject({ code: 130, stderr: expect.stringContaining("Baton goes on") });
});

test("a reader that leaves early does not change the exit code", async () => {
  const { script, deploy } = await rolling();
  deploy.child.stdout.destroy();
  await script.event("unread");
  await script.release({ number: 2, state: "superseded", reason: "release 3 took its place." });
  expect(await deploy).toMatchObject({ code: 1, stderr: expect.stringMatching(/superseded: release 3.*\n$/) });
});

test("a refusal exits 2 if the input was wrong, and else 1", async () => {
  const { cli, script } = await startClusterAndCli();
  for (const [kind, code] of [
    ["invalid", 2],
    ["not-found", 2],
    ["conflict", 1],
    ["unavailable", 1],
  ] as const) {
    const rollback = cli("rollback", "shop", "--detach");
    await script.decide({ outcome: "refused", refusal: { kind, message: "No." } });
    expect(await rollback).toEqual({ code, stdout: "", stderr: "Error: No.\n" });
  }
});

test("promote and abort take a stack or one of its services", async () => {
  const { cli, script } = await startClusterAndCli();
  await script.deployed();
  await script.release({ number: 2, state: "rolled-back", reason: "it was aborted." });
  for (const [args, request] of [
    ["promote shop --full", { kind: "promote", full: true }],
    ["promote shop_web", { kind: "promote", service: "web" }],
    ["abort shop_web", { kind: "abort" }],
  ] as const) {
    const running = cli(...args.split(" "));
    expect((await script.accept(2)).request).toEqual(request);
    expect((await running).code).toBe(0);
  }
});

test("plan prints the steps in order", async () => {
  const { cli, script } = await startClusterAndCli();
  await script.heartbeat();
  const planning = cli("plan", "shop");
  const plan = [
    { service: "shop_db", action: "keep", stage: 1, details: [] },
    { service: "shop_migrate", action: "run", stage: 2, details: [] },
    { service: "shop_web", action: "update", stage: 3, details: ["image: app:1 -> app:2"] },
  ] as any;
  expect((await script.decide({ outcome: "accepted", warnings: [], plan })).request).toMatchObject({ dryRun: true });
  expect((await planning).stdout).toBe(
    "Step 1:\n  run shop_migrate\nStep 2:\n  update shop_web\n      image: app:1 -> app:2\nLeft as they are:\n  keep shop_db\n",
  );
});

test("node drain waits until the node is empty and what left it is ready again", async () => {
  const { cli, script } = await startClusterAndCli();
  await script.deployed();
  const drain = cli("node", "drain", "n1");
  await drain.says("n1: 1 left, of shop_web");
  await script.service({ ready: 0, settled: false, reasons: ["slot 1 is starting"] });
  await script.claim(0);
  await drain.says("shop_web: slot 1 is starting");
  await script.service();
  expect(await drain).toMatchObject({ code: 0, stdout: expect.stringContaining("n1 is drained") });
});

test("network enable waits for every node, and names one that cannot join", async () => {
  const { cli, client, script } = await startClusterAndCli();
  await script.node("n1", { overlay: true });
  await script.node("n2");
  const enabling = cli("network", "enable");
  await enabling.says("n1 has joined");
  expect((await client.network()).state).toBe("joining");
  await script.node("n2", { overlayProblem: "Port 2377 is closed." });
  expect(await enabling).toMatchObject({ code: 1, stderr: expect.stringContaining("n2: Port 2377 is closed.") });
});
