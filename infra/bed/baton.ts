import { type ChildProcess, execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";
import { stringify } from "yaml";
import type { ComposeService } from "./app.ts";
import { type Host, localEngine } from "./engines.ts";
import { type Command, Daemon } from "./processes.ts";
import { atEnd, scratchFolder, uniqueName } from "./scope.ts";
import { freePort, until } from "./wait.ts";

/** Built from the working tree for each run, so no test runs stale code. All test files share it: do not change it. */
export const batonProgram = async (): Promise<string> => inject("batonProgram");

export interface CliResult {
  code: number | null;
  stdout: string;
  stderr: string;
  /** Both streams. */
  output: string;
}

export type RunningCli = Promise<CliResult> & { child: ChildProcess };

export interface ServeOptions {
  env?: NodeJS.ProcessEnv;
  /** Runs it on that host, with that host's engine as the local one. */
  on?: Host;
}

/** One installation of Baton: its settings, its processes and its command line. */
export class Baton {
  readonly env: NodeJS.ProcessEnv;
  readonly #program: string;
  readonly #files = scratchFolder("files");

  constructor(program: string, env: NodeJS.ProcessEnv) {
    this.#program = program;
    this.env = env;
  }

  /** Starts `baton serve ...args` and does not wait for it. */
  serve(args: string[] = [], { env, on }: ServeOptions = {}): Daemon {
    const command: Command = [process.execPath, this.#program, "serve", ...args];
    const engine = on && { DOCKER_HOST: `unix://${on.socketPath}` };
    return new Daemon(["serve", ...args].join("-"), on?.inside(command) ?? command, { ...this.env, ...engine, ...env });
  }

  async ready(): Promise<void> {
    await until("Baton to be ready", async () => (await this.api("/readyz")).ok);
  }

  api(path: string, { method = "GET", body }: { method?: string; body?: unknown } = {}): Promise<Response> {
    const headers = { authorization: `Bearer ${this.env.BATON_TOKEN}`, "content-type": "application/json" };
    return fetch(`${this.env.BATON_URL}${path}`, { method, headers, body: JSON.stringify(body) });
  }

  /** Never rejects: the exit code is in the result. */
  cli(...args: string[]): RunningCli {
    let child!: ChildProcess;
    const result = new Promise<CliResult>((resolve) => {
      child = execFile(process.execPath, [this.#program, ...args], { env: this.env }, (_error, stdout, stderr) =>
        resolve({ code: child.exitCode, stdout, stderr, output: stdout + stderr }),
      );
    });
    atEnd(() => child.kill("SIGKILL"));
    return Object.assign(result, { child });
  }

  /** Writes a Compose file, given as its text or as its services, and returns the path. */
  file(content: string | Record<string, ComposeService>): string {
    const path = join(this.#files, `${uniqueName("stack")}.yml`);
    writeFileSync(path, typeof content === "string" ? content : stringify({ services: content }));
    return path;
  }

  deploy(stack: string, content: string | Record<string, ComposeService>, ...flags: string[]): RunningCli {
    return this.cli("deploy", "-c", this.file(content), ...flags, stack);
  }
}

/** Fails the test, with the command's own words, unless it exits 0. Returns its standard output. */
export async function succeeds(command: Promise<CliResult>): Promise<string> {
  const { code, stdout, output } = await command;
  if (code !== 0) throw new Error(`baton exited with ${code}:\n${output}`);
  return stdout;
}

/** The rows that a listing command prints as JSON. */
export async function listed<Row>(baton: Baton, ...command: string[]): Promise<Row[]> {
  return JSON.parse(await succeeds(baton.cli(...command, "--format", "json"))) as Row[];
}

/** An installation with nothing running yet. Without BATON_REDIS_URL in `env` it uses the embedded Redis. */
export async function installBaton(env: NodeJS.ProcessEnv = {}): Promise<Baton> {
  const address = `127.0.0.1:${await freePort()}`;
  const [program, engine] = await Promise.all([batonProgram(), env.DOCKER_HOST ? undefined : localEngine()]);
  return new Baton(program, {
    PATH: process.env.PATH,
    HOME: scratchFolder("home"),
    DOCKER_HOST: engine?.endpoint,
    BATON_DATA_DIR: scratchFolder("data"),
    BATON_LISTEN: address,
    BATON_URL: `http://${address}`,
    BATON_TOKEN: randomBytes(24).toString("hex"),
    BATON_HTTP_PORT: `${await freePort()}`,
    BATON_HTTPS_PORT: `${await freePort()}`,
    ...env,
  });
}

/** Runs `baton serve` with every role, and waits until it accepts deploys. */
export async function startBaton(
  env: NodeJS.ProcessEnv = {},
  flags: string[] = [],
): Promise<Baton & { daemon: Daemon }> {
  const baton = await installBaton(env);
  const daemon = baton.serve(flags);
  await daemon.unlessEnded(baton.ready());
  return Object.assign(baton, { daemon });
}
