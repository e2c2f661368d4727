// Doctor, completion and suggestions: the commands that help someone who is stuck.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { scratchFolder, startCluster } from "../../api/src/testing/cluster.ts";
import { startStandInEngine } from "../../api/src/testing/stand-in-engine.ts";
import { suggest } from "./completion/suggest.ts";
import { createProgram } from "./program.ts";
import { builtCli, cliWith, startClusterAndCli, useBuiltCli } from "./testing/cli.ts";

useBuiltCli();

async function port({ keep = false } = {}) {
  const server = createServer().listen(0);
  await once(server, "listening");
  const { port: number } = server.address() as AddressInfo;
  if (keep) onTestFinished(() => void server.close());
  else server.close();
  return `${number}`;
}

describe("doctor", () => {
  async function doctor(env: NodeJS.ProcessEnv) {
    const address = `127.0.0.1:${await port()}`;
    const own = {
      PATH: process.env.PATH,
      DOCKER_HOST: `unix://${scratchFolder()}/docker.sock`,
      BATON_URL: `http://${address}`,
      BATON_LISTEN: address,
      BATON_HTTP_PORT: await port(),
      BATON_HTTPS_PORT: await port(),
    };
    const { code, stdout } = await cliWith({ ...own, ...env })("doctor", "--format", "json");
    const complaints = JSON.parse(stdout).filter(({ level }) => level !== "ok");
    return {
      code,
      said: complaints.map(({ level, subject, message, fix }) => `${level} ${subject}: ${message} -> ${fix}`),
    };
  }
  const matching = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

  test("with no server, on a machine that could run one, it only says to start it", async () => {
    const { endpoint } = await startStandInEngine({
      get SystemTime() {
        return new Date().toISOString();
      },
    });
    expect(await doctor({ DOCKER_HOST: endpoint })).toEqual({
      code: 0,
      said: matching(/^warning API.*-> .*baton serve/),
    });
  });

  test("with no server it finds a missing engine, a missing Redis and a taken port", async () => {
    const env = {
      BATON_REDIS_URL: `unix://${scratchFolder()}/redis.sock`,
      BATON_HTTP_PORT: await port({ keep: true }),
    };
    expect(await doctor(env)).toEqual({
      code: 1,
      said: matching(
        /API/,
        /^problem Docker.*-> .*DOCKER_HOST/,
        /^problem Redis.*-> .*BATON_REDIS_URL/,
        /^warning Ports.*taken.*-> .*BATON_HTTP_PORT/,
      ),
    });
  });

  test("it finds a wrong clock, and a Redis that would lose writes", async () => {
    const { endpoint } = await startStandInEngine({ SystemTime: new Date(Date.now() + 3_600_000).toISOString() });
    const { store, dataDir } = await startCluster();
    await store.connection.call((redis) => redis.config("SET", "appendonly", "no"));
    const { said } = await doctor({ DOCKER_HOST: endpoint, BATON_REDIS_URL: `unix://${dataDir}/redis.sock` });
    expect(said).toEqual(
      matching(/API/, /Clock: Docker is [\d.]+ min ahead.*-> .*ntp/, /Redis.*-> Set appendonly yes/),
    );
  });

  test("a running server is asked about its workers, nodes and edges", async () => {
    const { env, script } = await startClusterAndCli();
    await script.deployed();
    await script.node("n2", { orphans: [{ stack: "blog" } as any] });
    const { code, said } = await doctor(env);
    expect(said).toContainEqual(expect.stringMatching(/^warning Stacks.*of blog.*-> Restore/));
    expect(code).toBe(1);
    expect(said).toEqual(
      expect.arrayContaining(matching(/^problem Workers.*-> .*serve worker/, /^problem Ports.*-> .*serve edge/)),
    );
  });
});

test("a mistyped name is answered with the nearest", async () => {
  const { cli, script } = await startClusterAndCli();
  await script.deployed();
  const answers = await Promise.all([
    cli("why", "shop_wbe"),
    cli("releases", "shpo"),
    cli("node", "rm", "n2"),
    cli("ls", "bank"),
  ]);
  expect(answers.map(({ stderr }) => /Did you mean (.*)\?/.exec(stderr)?.[1])).toEqual([
    "shop_web",
    "shop",
    "n1",
    undefined,
  ]);
});

test("a service in place of a stack, and a BATON_URL that is nearly right, are named as that", async () => {
  const { cli, script, env, url } = await startClusterAndCli();
  await script.deployed();
  const at = (BATON_URL: string) => cliWith({ ...env, BATON_URL })("ls");
  const answers = await Promise.all([cli("releases", "shop_web"), at(`${url}/v1`), at(url.replace("http", "https"))]);
  expect(answers.map(({ stderr }) => stderr)).toEqual(
    ["is a service of the stack shop", "ends in /v1", "does not speak TLS"].map((text) =>
      expect.stringContaining(text),
    ),
  );
});

describe("completion", () => {
  test.each([
    ["dep", ["deploy"]],
    ["token r", ["revoke"]],
    ["logs --ta", ["--tail"]],
    ["ls --format ", ["text", "json"]],
    ["logs --tail 5 ", ["a-stack", "a-service"]],
    ["node drain ", ["a-node"]],
    ["node add ", []],
    ["deploy -c ", []],
    ["rm one ", ["a-stack"]],
  ])("%j", async (line, expected) => {
    const names = async (kinds) => [...kinds.map((kind) => `a-${kind}`), "$(not a name)"];
    expect((await suggest(createProgram(), line.split(" "), names)).map(({ word }) => word)).toEqual(expected);
  });

  test.each([
    [
      "bash",
      'eval "$(baton completion bash)"; COMP_WORDS=(baton why ""); COMP_CWORD=2; _baton; echo "${COMPREPLY[@]}"',
    ],
    [
      "zsh",
      'compdef() {}; _describe() { echo ${(P)2} }; eval "$(baton completion zsh)"; words=(baton why ""); CURRENT=3; _baton',
    ],
    ["fish", 'baton completion fish | source; complete -C "baton why "'],
  ])("%s offers the server's names", async (shell, commands) => {
    const { env, script } = await startClusterAndCli();
    await script.deployed();
    const folder = scratchFolder();
    writeFileSync(join(folder, "baton"), `#!/bin/sh\nexec "${process.execPath}" "${builtCli()}" "$@"\n`, {
      mode: 0o755,
    });
    const own = { ...env, HOME: folder, PATH: `${folder}:${process.env.PATH}` };
    const { stdout } = await promisify(execFile)(shell, ["-c", commands], { env: own });
    expect(stdout.trim().split(/\s+/).toSorted()).toEqual(["shop", "shop_web"]);
  });
});
