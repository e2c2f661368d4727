import { statSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../api/src/testing/cluster.ts";
import { cliWith, startClusterAndCli, useBuiltCli } from "../testing/cli.ts";
import { contextsPath, readContexts, writeContexts } from "./file.ts";
import { selectContext } from "./select.ts";

useBuiltCli();

const live = { name: "live", url: "ssh://root@web1", token: "live-token" };
const staging = { name: "staging", url: "ssh://root@web2", token: "staging-token" };

function saved(current: string, ...contexts: (typeof live)[]) {
  const env = { XDG_CONFIG_HOME: scratchFolder() };
  writeContexts(env, { current, contexts });
  return env;
}

test.each([
  [{}, live],
  [{ BATON_CONTEXT: "staging" }, staging],
  [{ BATON_CONTEXT: "default" }, { url: "http://127.0.0.1:7700" }],
  [{ BATON_CONTEXT: "staging", BATON_URL: "https://other" }, { url: "https://other" }],
  [{ BATON_URL: "ssh://root@web3" }, { url: "ssh://root@web3" }],
  [{ BATON_URL: staging.url }, staging],
])("%j selects %j", (env, selection) => {
  expect(selectContext({ ...saved("live", live, staging), ...env })).toEqual(selection);
});

test("the file is private, and a damaged one is not quoted", () => {
  const env = saved("live", live);
  expect(statSync(contextsPath(env)).mode & 0o777).toBe(0o600);
  writeFileSync(contextsPath(env), "live-token");
  expect(() => readContexts(env)).toThrow(/\(it is not JSON\)/);
  writeFileSync(contextsPath(env), '{ "current": "a", "contexts": [null] }');
  expect(() => readContexts(env)).toThrow("not a list of contexts");
});

test("commands go to the chosen context, and BATON_TOKEN wins over its token", async () => {
  const {
    url,
    env: { BATON_TOKEN },
  } = await startClusterAndCli();
  const env = saved("stale", { name: "stale", url, token: "old" }, { name: "good", url, token: BATON_TOKEN });
  const cli = cliWith(env);

  const results = await Promise.all([
    cli("ls"),
    cli("--context", "good", "ls"),
    cli("node", "ls", "--context", "good"),
    cliWith({ ...env, BATON_TOKEN })("ls"),
    cli("ls", "--context", "typo"),
  ]);

  expect(results).toMatchObject([
    { code: 1, stderr: expect.stringContaining("token of the context stale") },
    { code: 0 },
    { code: 0 },
    { code: 0 },
    { code: 2, stderr: expect.stringContaining("default, stale, good") },
  ]);
});

test("contexts are chosen, listed without their tokens, and removed", async () => {
  const env = saved("live", live, staging);
  const cli = cliWith(env);
  expect(await cli("context", "use", "staging")).toMatchObject({ code: 0 });
  expect(JSON.parse((await cli("context", "ls", "--format", "json")).stdout).slice(1)).toEqual([
    { name: "live", url: live.url, current: false },
    { name: "staging", url: staging.url, current: true },
  ]);
  expect(await cli("context", "rm", "live", "typo")).toMatchObject({ code: 2 });
  expect(await cli("context", "rm", "staging")).toMatchObject({ code: 0 });
  expect(readContexts(env)).toEqual({ current: "default", contexts: [live] });
});

test.each([
  ["", "there is no ssh command"],
  ["echo 'root@web1: Permission denied (publickey).' >&2", "authorized_keys"],
  ["echo 'Host key verification failed.' >&2", 'Run "ssh root@web1"'],
  ["echo 'ssh: connect to host web1 port 22: No route to host' >&2", "failed: connect to host web1 port 22: No route"],
])("an ssh that does %j is explained", async (code, advice) => {
  const PATH = scratchFolder();
  if (code) writeFileSync(`${PATH}/ssh`, `#!/bin/sh\n${code}; exit 255`, { mode: 0o755 });
  const result = await cliWith({ ...saved("live", live), PATH })("ls");
  expect(result).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining(advice) });
});
