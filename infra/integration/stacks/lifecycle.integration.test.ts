import { appImage, localEngine, request, sealed, startBaton, succeeds, until } from "@baton/infra/bed";
import { beforeAll, expect, test } from "vitest";
import { app, openStack } from "../cluster/testing/cluster.ts";
import { relay } from "./testing/relay.ts";

let baton, local;

beforeAll(async () => {
  [baton, local] = await Promise.all([startBaton(), localEngine(), appImage()]);
});

test.runIf(sealed)(
  "an exclusive one-shot costs no request of services that call each other, also if it fails",
  async () => {
    const stack = await openStack(baton, [local]);
    const file = (VERSION, EXIT_CODE) => ({
      web: relay(VERSION, { port: stack.port, healthcheck: undefined }),
      api: relay(VERSION, { healthcheck: undefined, "x-baton": { ready: { port: 80 } } }),
      migrate: app(
        { VERSION, EXIT_CODE, EXIT_AFTER_MS: 300 },
        { restart: "no", healthcheck: undefined, "x-baton": { exclusive: ["web", "api"] } },
      ),
    });
    await stack.deploy(file("v1", 0));
    // Each hop waits before it calls the next, so the drain always meets requests that have calls ahead of them.
    const traffic = stack.traffic({ path: "/call/api/call/web?after=200", method: "GET" });
    await until("an answer", () => traffic.answers.length > 0);

    await stack.deploy(file("v2", 0));
    const failed = await stack.attempt(file("v3", 1));
    expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining("was rolled back") });
    expect(await request(stack.port)).toMatchObject({ version: "v2" });
    await traffic.stop();
    expect(traffic.answers.filter(({ failure }) => failure)).toEqual([]);

    const migrations = await stack.started("migrate");
    const servers = [...(await stack.started("web")), ...(await stack.started("api"))];
    const overlaps = (a, b) => a.startedAt < b.exitedAt && b.startedAt < (a.exitedAt ?? Infinity);
    expect(migrations).toHaveLength(3);
    expect(servers.filter((server) => migrations.some((migration) => overlaps(server, migration)))).toEqual([]);
  },
);

test("a stack is restarted, stopped and started with no new release, and is removed once it expires", async () => {
  const stack = await openStack(baton, [local]);
  const file = { web: app({ VERSION: "v1" }, { port: stack.port, replicas: 2 }) };
  const cli = (...args: string[]) => succeeds(baton.cli(...args));
  await stack.deploy(file, "--expires", "1h");
  expect(await cli("ls", stack.name)).toMatch(/EXPIRES[^]*in (59m|1h)/);

  const traffic = stack.traffic();
  await cli("restart", `${stack.name}_web`);
  await traffic.stop();
  expect(traffic.answers.filter(({ failure }) => failure)).toEqual([]);
  expect(await stack.started()).toHaveLength(4);

  expect(await cli("stop", stack.name)).toContain(`baton start ${stack.name}`);
  expect(await stack.running()).toEqual([]);
  expect(await request(stack.port)).toHaveProperty("failure", "503");
  expect(await baton.cli("restart", stack.name)).toMatchObject({ stderr: expect.stringContaining("is stopped") });

  await cli("start", stack.name);
  expect(await stack.running()).toHaveLength(2);
  expect(await request(stack.port)).toMatchObject({ version: "v1" });
  expect(await (await baton.api(`/v1/stacks/${stack.name}/releases`)).json()).toHaveLength(1);

  await stack.deploy(file, "--expires", "1s", "--detach");
  await until("the stack to go", async () => (await baton.api(`/v1/stacks/${stack.name}`)).status === 404);
  expect(await stack.running()).toEqual([]);
});
