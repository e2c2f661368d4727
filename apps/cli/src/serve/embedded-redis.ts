import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { accessSync, constants, mkdirSync, realpathSync } from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { CliError } from "../cli-error.ts";
import { messageOf } from "./failure.ts";
import { type Folders, redisSocket } from "./folders.ts";
import { connectIfListening } from "./sockets.ts";
import { type Child, endOf } from "./supervised.ts";

const programs = ["redis-server", "valkey-server"];
const image = "redis:7.2-alpine";

/** Becomes the program, beside a watcher that stops it if descriptor 3 closes without a last line. */
const endWithParent = '(read _ <&3 || kill $$) >/dev/null 2>&1 & exec "$@" 3<&-';

export async function launchRedis(folders: Folders, env: NodeJS.ProcessEnv, log: Logger): Promise<Child> {
  const socket = redisSocket(folders);
  const dir = join(folders.data, "redis");
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  await retireLeftover(socket);

  const program = findProgram(env);
  const output = new RedisOutput(log);
  if (!program) log.info(`Neither ${programs.join(" nor ")} is installed, so Redis runs from the image ${image}`);
  const running = program
    ? launchProgram(program, redisFlags(dir, socket), env, output)
    : await launchImage(dir, socket, env, output);
  return { ...running, started: untilServing(socket, running.ended, () => `${output.lastWarning} (in ${dir})`) };
}

function redisFlags(dir: string, socket: string): string[] {
  const settings = {
    port: "0",
    unixsocket: socket,
    unixsocketperm: "600",
    dir,
    appendonly: "yes",
    appendfsync: "always",
    save: "",
    "maxmemory-policy": "noeviction",
  };
  return Object.entries(settings).flatMap(([name, value]) => [`--${name}`, value]);
}

export function findProgram(env: NodeJS.ProcessEnv): string | undefined {
  const folders = (env.PATH ?? "").split(delimiter).filter(Boolean);
  return programs.flatMap((name) => folders.map((folder) => join(folder, name))).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function launchProgram(
  program: string,
  flags: string[],
  env: NodeJS.ProcessEnv,
  output: RedisOutput,
): Omit<Child, "started"> {
  // In a process group of its own, Ctrl-C does not reach it before the roles have stopped.
  const child = spawn("/bin/sh", ["-c", endWithParent, "sh", program, ...flags], {
    env: { PATH: env.PATH, LC_ALL: "C" },
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  const lifeline = child.stdio[3];
  if (lifeline instanceof Duplex) child.on("exit", () => lifeline.on("error", () => {}).end("\n"));
  for (const input of [child.stdout, child.stderr]) {
    if (input) createInterface({ input }).on("line", (line) => output.add(line));
  }
  return { ended: endOf(child), signal: (signal) => void child.kill(signal) };
}

async function launchImage(
  dir: string,
  socket: string,
  env: NodeJS.ProcessEnv,
  output: RedisOutput,
): Promise<Omit<Child, "started">> {
  const { localEndpoint, runAttached } = await import("@baton/engine");
  try {
    return await runAttached(localEndpoint(env), {
      name: `baton-redis-${createHash("sha256").update(realpathSync(dir)).digest("hex").slice(0, 12)}`,
      image,
      // Given a full path, the image's entry point neither changes user nor takes over the files.
      command: ["/usr/local/bin/redis-server", ...redisFlags("/data", `/sockets/${basename(socket)}`)],
      user: `${process.getuid?.()}:${process.getgid?.()}`,
      binds: [`${dir}:/data`, `${dirname(socket)}:/sockets`],
      onLine: (line) => output.add(line),
    });
  } catch (error) {
    const advice = "No Redis: install redis-server or valkey-server, or set BATON_REDIS_URL.";
    throw new CliError(`${advice} The image ${image} could not stand in: ${messageOf(error)}`, 1);
  }
}

/** Two servers must never share the files, and one of a supervisor that was killed may still be there. */
async function retireLeftover(socket: string): Promise<void> {
  for (let tries = 0; tries < 100; tries++) {
    const leftover = await connectIfListening(socket);
    if (!leftover) return;
    leftover.resume().end("SHUTDOWN\r\n");
    await sleep(100);
    leftover.destroy();
  }
  throw new CliError(`An earlier Redis still listens on ${socket} and does not stop. End it, then start again.`, 1);
}

/** Redis listens before it reads its files, so an open socket does not show that they are sound. */
async function answersPing(path: string): Promise<boolean> {
  const socket = await connectIfListening(path);
  if (!socket) return false;
  return new Promise<boolean>((resolve) => {
    socket.on("data", (reply) => resolve(String(reply).startsWith("+PONG"))).on("close", () => resolve(false));
    socket.write("PING\r\n");
  }).finally(() => socket.destroy());
}

async function untilServing(socket: string, ended: Promise<string>, explain: () => string): Promise<void> {
  while (!(await answersPing(socket))) {
    const end = await Promise.race([ended, sleep(10)]);
    if (end !== undefined) throw new CliError(`The embedded Redis did not start, ${end}: ${explain()}`, 1);
  }
}

/** Passes Redis's lines on as JSON, and remembers the one that explains a failure. */
class RedisOutput {
  lastWarning = "it gave no reason";
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log.child({ child: "redis" });
  }

  add(line: string): void {
    const [, mark = "#", text = line] = /^\d+:\w \d+ \w+ \d+ [\d:.]+ (\S) (.*)$/.exec(line) ?? [];
    if (mark === "#" && text) this.lastWarning = text;
    // Redis marks its greeting and its advice on tuning the kernel as warnings too.
    const isTrouble = /error|fail|can't|cannot|truncat/i.test(text) && !/overcommit|somaxconn|huge pages/i.test(text);
    this.#log[mark !== "#" ? "debug" : isTrouble ? "warn" : "info"](text);
  }
}
