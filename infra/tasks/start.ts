import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { basename, dirname, relative, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { quote } from "shlex";
import { DEFAULT_CONTEXT, readContexts } from "../../apps/cli/src/contexts/file.ts";
import { mustRun, runVisibly } from "./commands.ts";
import { buildExampleImage, exampleFile } from "./example.ts";
import { howToInstall, install, missingOf } from "./packages.ts";
import { enginePackages, ensureEngine } from "./system-engine.ts";

interface ComposeModel {
  name?: string;
  services: Record<string, { ports?: { published?: string | number; host_ip?: string; protocol?: string }[] }>;
}

const baton = resolve("dist/baton.js");
/** npm has moved to the repository, but the user's paths start from where the command was typed. */
const typedIn = process.env.INIT_CWD ?? process.cwd();

/** `npm start [-- FILE]` */
export async function main(args: string[]): Promise<number> {
  if (args.length > 1 || args[0]?.startsWith("-")) {
    console.error("Usage: npm start [-- COMPOSE_FILE]");
    return 2;
  }
  const file = args[0] ? resolve(typedIn, args[0]) : exampleFile;
  await mustRun([process.execPath, "infra/build.mjs"]);
  const config = spawnSync(process.execPath, [baton, "config", "-c", file, "--format", "json"], {
    cwd: typedIn,
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  if (config.status !== 0) {
    process.stderr.write(config.stderr);
    return config.status ?? 1;
  }
  const model = JSON.parse(config.stdout) as ComposeModel;
  const stack = model.name ?? stackNameOf(file);

  await setUp();
  if (file === exampleFile) await buildExampleImage();
  console.log("Starting Baton");
  const server = new Server();
  if (!(await server.ready())) return server.exited;

  // The current context may be a production cluster.
  process.env.BATON_CONTEXT = DEFAULT_CONTEXT;
  const code = await runVisibly([process.execPath, baton, "deploy", "-c", file, stack], typedIn);
  if (code === 0) console.log(nextSteps(stack, model));
  else if (!server.stopping) return server.stop().then(() => code);
  return server.exited;
}

async function setUp(): Promise<void> {
  const { BATON_REDIS_URL, DOCKER_HOST } = process.env;
  const redis = { name: "redis-server", programs: ["redis-server", "valkey-server"], units: ["redis-server"] };
  const engine = DOCKER_HOST ? [] : enginePackages();
  const missing = [...engine, ...missingOf(BATON_REDIS_URL ? [] : [redis])];
  // Without a Redis of its own, Baton runs the official image.
  if (!(await install(missing)) && engine.length > 0) {
    throw new Error(`${howToInstall(missing)}\nElsewhere, see https://docs.docker.com/get-started/get-docker/.`);
  }
  await ensureEngine();
}

function stackNameOf(file: string): string {
  const folder = basename(dirname(file)).toLowerCase();
  return folder.replaceAll(/[^a-z0-9_-]/g, "").replace(/^[_-]+/, "") || "app";
}

const apiUrl = (): string => process.env.BATON_URL || `http://${process.env.BATON_LISTEN || "127.0.0.1:7700"}`;

function nextSteps(stack: string, { services }: ComposeModel): string {
  const isElsewhere = !process.env.BATON_URL && readContexts(process.env).current !== DEFAULT_CONTEXT;
  const command = quote(`./${relative(typedIn, baton)}`) + (isElsewhere ? ` --context ${DEFAULT_CONTEXT}` : "");
  const addresses = Object.entries(services).flatMap(([name, { ports = [] }]) =>
    ports
      .filter(({ published, protocol }) => published && protocol !== "udp")
      .map(({ published, host_ip: ip = "0.0.0.0" }) => {
        const host = ip === "0.0.0.0" ? "127.0.0.1" : ip.includes(":") ? `[${ip}]` : ip;
        return `${stack}_${name} is at http://${host}:${published}`;
      }),
  );
  return [
    "",
    ...addresses,
    `Baton's API is at ${apiUrl()}`,
    "",
    "Try this in another terminal:",
    `  ${command} scale ${stack}_${Object.keys(services)[0]}=3`,
    `  ${command} ps ${stack}`,
    "",
    "Ctrl-C stops Baton and leaves the containers running.",
  ].join("\n");
}

/** `baton serve`, with its log cut down to warnings and errors in plain words. */
class Server {
  readonly exited: Promise<number>;
  stopping = false;
  readonly #child: ChildProcess;
  #listening = false;

  constructor() {
    const child = (this.#child = spawn(process.execPath, [baton, "serve"], {
      cwd: typedIn,
      env: { ...process.env, BATON_LOG_LEVEL: "info" },
      stdio: ["ignore", "pipe", "inherit"],
    }));
    this.exited = new Promise((settle) => child.on("close", (code) => settle(code ?? 1)));
    createInterface({ input: child.stdout }).on("line", (line) => this.#show(line));
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => void this.stop());
    process.on("exit", () => child.kill());
  }

  /** False if it ends first. Until it says that it runs, an answer on its port could be another program's. */
  async ready(): Promise<boolean> {
    while (this.#child.exitCode === null && this.#child.signalCode === null) {
      const answer = this.#listening && (await fetch(`${apiUrl()}/readyz`).catch(() => undefined));
      if (answer && answer.ok) return true;
      await sleep(100);
    }
    return false;
  }

  stop(): Promise<number> {
    this.stopping = true;
    this.#child.kill();
    return this.exited;
  }

  #show(line: string): void {
    try {
      const { level, role, msg } = JSON.parse(line) as Record<string, string>;
      this.#listening ||= msg === "Baton is running";
      if (level !== "info") console.error(`${role}: ${msg}`);
    } catch {
      console.error(line);
    }
  }
}
