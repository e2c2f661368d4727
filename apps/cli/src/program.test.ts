import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { describe, expect, test } from "vitest";
import { token } from "../../api/src/testing/cluster.ts";
import { startStandInEngine } from "../../api/src/testing/stand-in-engine.ts";
import { createProgram, withPlainFlags } from "./program.ts";
import { builtCli, cliWith, startClusterAndCli, useBuiltCli } from "./testing/cli.ts";

useBuiltCli();

describe("usage", () => {
  test.each([
    [["deplyo", "shop"], "Did you mean deploy?"],
    [["service", "ls"], "Use baton ls"],
    [["deploy", "production.yaml"], "-c production.yaml STACK"],
    [["deploy"], "baton deploy --help"],
    [["deploy", "-c", "missing.yaml", "shop"], "missing.yaml"],
    [["deploy", "--timeout", "soon", "shop"], "90s or 10m"],
    [["rm", ".."], "A name has letters"],
    [["scale", "shop_web=-1"], "SERVICE=COUNT"],
    [["update", "shop_web"], "--image"],
    [["ls", "--format", "\x1b[2Jxml"], "'xml' is invalid"],
    [["node", "update", "n1"], "--label-add"],
    [["node"], "Usage: baton node"],
    [["setup", "web1", "--join"], "--join and --address go together"],
  ])("%j exits 2, with no server", async (args, advice) => {
    const result = await cliWith({ BATON_URL: "unused" })(...args);
    expect(result).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(advice) });
  });

  test("help exits 0 and has examples", async () => {
    expect(await cliWith()("--help")).toEqual({ code: 0, stdout: expect.stringContaining("Examples:"), stderr: "" });
  });

  test("Docker's way of writing a flag is understood", () => {
    const args = ["deploy", "--detach=false", "--prune=true", "--", "--detach=true"];
    expect(withPlainFlags(args)).toEqual(["deploy", "--prune", "--", "--detach=true"]);
  });

  test("the manual names every command and flag", () => {
    const manual = readFileSync(join(import.meta.dirname, "../../../docs/cli.md"), "utf8");
    const wordsOf = (command: Command, path: string): string[] => [
      path,
      ...command.options.map(({ long }) => long!),
      ...command.commands.flatMap((child) => wordsOf(child, `${path} ${child.name()}`)),
    ];
    expect(wordsOf(createProgram(), "baton").filter((word) => !manual.includes(word))).toEqual([]);
  });

  test("starting loads no dependency but commander", () => {
    const packages = new Set<string>();
    const files = new Set([builtCli()]);
    for (const file of files) {
      for (const [, name] of readFileSync(file, "utf8").matchAll(/^(?:import|\} from|import .* from) "(.+)";$/gm)) {
        if (name!.startsWith(".")) files.add(join(dirname(file), name!));
        else if (!name!.startsWith("node:")) packages.add(name!);
      }
    }
    expect([...packages]).toEqual(["commander"]);
  });
});

describe("reaching Baton", () => {
  test("the token comes from the data folder, and a wrong or missing one is explained", async () => {
    const { url, dataDir } = await startClusterAndCli();
    const cli = cliWith({ BATON_URL: url, BATON_DATA_DIR: dataDir });
    expect(await cli("ls")).toMatchObject({ code: 1, stderr: expect.stringContaining(`no token in ${dataDir}`) });
    writeFileSync(join(dataDir, "token"), `${token}\n`);
    expect(await cli("ls")).toEqual({ code: 0, stdout: "", stderr: expect.stringContaining("Nothing is deployed") });
    const wrong = await cliWith({ BATON_URL: url, BATON_DATA_DIR: dataDir, BATON_TOKEN: "wrong" })("ls");
    expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining("refused BATON_TOKEN") });
  });

  test("no Redis and no server each get one line that says what to do", async () => {
    const { cli, stopRedis, stopApi } = await startClusterAndCli();
    await stopRedis();
    expect(await cli("ls")).toMatchObject({ code: 1, stderr: expect.stringMatching(/^Error: Redis.*REDIS_URL.\n$/) });
    await stopApi();
    expect(await cli("ls")).toMatchObject({ code: 1, stderr: expect.stringMatching(/^Error: .*baton serve.*\n$/) });
    expect(await cli("rm", "shop")).toMatchObject({ code: 1, stderr: expect.stringContaining("baton serve") });
  });

  test("a bad BATON_URL is not repeated, since it may hold a password", async () => {
    const { code, stderr } = await cliWith({ BATON_URL: "http://me:sesame@127.0.0.1" })("ls");
    expect(code).toBe(2);
    expect(stderr).not.toContain("sesame");
  });
});

describe("listing", () => {
  test("prints tables, and JSON on request", async () => {
    const { cli, script } = await startClusterAndCli();
    await script.deployed();
    await script.event("Release 1 began.");
    expect((await cli("ls")).stdout).toBe(
      "STACK   SERVICE    MODE         REPLICAS   STATE   IMAGE   PORTS      RELEASE   RESTARTS\n" +
        "shop    shop_web   replicated   1/1        ready   app:1   8080->80   1         0\n",
    );
    expect((await cli("ps", "shop_web")).stdout).toMatch(/^t1 +shop_web\.1 +n1 +1 +app:1 +\d+s ago +ready$/m);
    expect((await cli("releases", "shop")).stdout).toMatch(
      /^RELEASE +STATE +CAUSE +CREATED +BY +NEW IMAGES +REASON +CHANGES\n1 .* app:1 +web added\n$/,
    );
    for (const command of ["ls", "ps shop", "releases shop", "node ls", "events shop", "why shop"]) {
      expect(JSON.parse((await cli(...command.split(" "), "--format", "json")).stdout), command).toHaveLength(1);
    }
    expect((await cli("secret", "ls", "--format", "json")).stdout).toBe("[]\n");
  });

  test("a service's short name gets its full one suggested", async () => {
    const { cli, script } = await startClusterAndCli();
    await script.deployed();
    for (const args of [
      ["ps", "web"],
      ["scale", "shop_web=2", "web=2"],
    ]) {
      expect(await cli(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining("Did you mean shop_web?") });
    }
    expect(await script.pending()).toEqual([]);
  });

  test("events -f prints each new event, also after an outage", async () => {
    const { cli, script, stopApi, startApi } = await startClusterAndCli();
    await script.deployed();
    await script.event("before");
    const following = cli("events", "-f", "--format", "json");
    await following.says("before");
    await stopApi();
    await script.event("during");
    await startApi();
    await following.says("during");
    following.child.kill();
    const lines = (await following).stdout.trim().split("\n");
    expect(lines.map((line) => JSON.parse(line).message)).toEqual(["before", "during"]);
  });
});

test("a node is added, labelled and removed", async () => {
  const { cli, client } = await startClusterAndCli();
  const { endpoint, close } = await startStandInEngine();
  expect(await cli("node", "add", "n1", endpoint, "--address", "10.0.0.11", "--label", "a=1")).toEqual({
    code: 0,
    stdout: "Added n1: Docker 20.10.24 on linux/x86_64, at 10.0.0.11.\n",
    stderr: expect.stringMatching(/^Warning: .*plain TCP/),
  });
  await cli("node", "update", "--label-add", "b=x=y", "--label-add", "c", "--label-rm", "a", "n1");
  expect((await client.node("n1")).labels).toEqual({ b: "x=y", c: "" });
  expect(await cli("node", "rm", "n1")).toMatchObject({ code: 0, stdout: "Removed n1.\n" });
  close();
  expect(await cli("node", "add", "n1", endpoint)).toMatchObject({ code: 1, stdout: "" });
});

test("a secret is read from standard input, within its limit", async () => {
  const { cli, client } = await startClusterAndCli();
  const create = (value: string) => {
    const running = cli("secret", "create", "key", "-");
    running.child.stdin.on("error", () => {}).end(value);
    return running;
  };
  expect(await create("")).toMatchObject({ code: 2, stderr: expect.stringContaining("empty") });
  expect(await create("x".repeat(2 ** 21))).toMatchObject({ code: 2, stderr: expect.stringContaining("1 MiB") });
  expect(await create("one")).toMatchObject({ code: 0 });
  expect(await create("two")).toMatchObject({ code: 1, stderr: expect.stringContaining("--replace") });
  expect(await cli("secret", "create", "key", "sesame")).toMatchObject({
    code: 2,
    stderr: expect.not.stringContaining("sesame"),
  });
  expect(await cli("secret", "rm", "key")).toMatchObject({ code: 0 });
  expect(await client.secrets()).toEqual([]);
});
