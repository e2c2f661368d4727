import { execFileSync, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { eventually, scratchFolder, startCluster, token } from "../../../api/src/testing/cluster.ts";

const repository = join(import.meta.dirname, "../../../..");
let folder: string;

/** Builds the real command for a test file. It must lie in the repository, to find its dependencies. */
export function useBuiltCli() {
  beforeAll(() => {
    mkdirSync(join(repository, ".cache"), { recursive: true });
    folder = mkdtempSync(join(repository, ".cache", "cli-"));
    execFileSync(process.execPath, [join(repository, "infra/build.mjs"), folder]);
  }, 60_000);
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
}

export const builtCli = () => join(folder, "baton.js");

/** Runs it in a folder that has a compose.yaml, and nothing of the user's. */
export function cliWith(env: NodeJS.ProcessEnv = {}, nodeFlags: string[] = []) {
  const home = scratchFolder();
  writeFileSync(join(home, "compose.yaml"), "services:\n  web:\n    image: app:1\n    ports: ['8080:80']\n");
  return (...args: string[]) => {
    const child = spawn(process.execPath, [...nodeFlags, builtCli(), ...args], {
      cwd: home,
      env: { HOME: home, ...env },
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    const result = { code: null as number | null, stdout: "", stderr: "" };
    child.stdout.setEncoding("utf8").on("data", (text) => (result.stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (result.stderr += text));
    const ended = new Promise<typeof result>((resolve) => child.on("close", (code) => resolve({ ...result, code })));
    const says = (text: string) => eventually(() => expect(result.stdout + result.stderr).toContain(text));
    return Object.assign(ended, { child, says });
  };
}

export async function startClusterAndCli() {
  const cluster = await startCluster();
  const env = { BATON_URL: cluster.url, BATON_TOKEN: token };
  return { ...cluster, env, cli: cliWith(env) };
}

/** Makes the command take its pipes for a terminal of 60 by 24. */
export const asTerminal = [
  "--import",
  "data:text/javascript,for (const s of [process.stdout, process.stderr]) Object.assign(s, { isTTY: true, columns: 60, rows: 24 })",
];
