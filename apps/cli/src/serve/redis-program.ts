// The two ways to run Redis's programs: from the PATH, or else from its image.
import { execFile, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { accessSync, constants, realpathSync } from "node:fs";
import { basename, delimiter, dirname, join, relative } from "node:path";
import { createInterface } from "node:readline";
import { Duplex } from "node:stream";
import { promisify } from "node:util";
import { judgeRedisVersion } from "@baton/store/redis-version";
import type { Logger } from "pino";
import { CliError } from "../cli-error.ts";
import { messageOf } from "./failure.ts";
import { type Child, endOf } from "./supervised.ts";

const programs = ["redis-server", "valkey-server"];
const image = "redis:7.2-alpine";

/** Execs Redis, with a background shell that kills it if the parent dies and so closes descriptor 3. */
const endWithParent = '(read _ <&3 || kill $$) >/dev/null 2>&1 & exec "$@" 3<&-';

type Running = Omit<Child, "started">;
type OnLine = (line: string) => void;

export interface RedisPlace {
  dir: string;
  socket: string;
}

export interface RedisProgram {
  serve(onLine: OnLine): Promise<Running>;
  /** Runs `redis-check-aof` on a file in the folder, agrees to what it asks, and returns what it printed. */
  checkAof(file: string, flags: string[]): Promise<string>;
}

function redisFlags({ dir, socket }: RedisPlace): string[] {
  const settings = {
    port: "0",
    unixsocket: socket,
    unixsocketperm: "600",
    dir,
    appendonly: "yes",
    appendfsync: "always",
    // Redis's own truncation can leave half a transaction in the file, which a later start would then apply.
    "aof-load-truncated": "no",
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

export async function versionOf(program: string): Promise<string | undefined> {
  const { stdout } = await promisify(execFile)(program, ["--version"], { timeout: 30_000 });
  return /v=([\d.]+)/.exec(stdout)?.[1];
}

export async function chooseRedis(place: RedisPlace, env: NodeJS.ProcessEnv, log: Logger): Promise<RedisProgram> {
  const program = findProgram(env);
  if (!program) {
    log.info(`Neither ${programs.join(" nor ")} is installed, so Redis runs from the image ${image}`);
    return fromImage(place, env);
  }
  // A program that does not run at all says why when it is started.
  const version = await versionOf(program).catch(() => undefined);
  const verdict = version === undefined ? undefined : judgeRedisVersion(version);
  if (verdict?.level === "problem") throw new CliError(`${program}: ${verdict.message} ${verdict.fix}`, 1);
  return fromPath(program, place, { PATH: env.PATH, LC_ALL: "C" });
}

function fromPath(program: string, place: RedisPlace, env: NodeJS.ProcessEnv): RedisProgram {
  return {
    serve(onLine) {
      // In a process group of its own, Ctrl-C does not reach it before the roles have stopped.
      const child = spawn("/bin/sh", ["-c", endWithParent, "sh", program, ...redisFlags(place)], {
        env,
        detached: true,
        stdio: ["ignore", "pipe", "pipe", "pipe"],
      });
      const parentPipe = child.stdio[3];
      if (parentPipe instanceof Duplex) child.on("exit", () => parentPipe.on("error", () => {}).end("\n"));
      for (const input of [child.stdout, child.stderr]) {
        if (input) createInterface({ input }).on("line", onLine);
      }
      return Promise.resolve({ ended: endOf(child), signal: (signal) => void child.kill(signal) });
    },
    async checkAof(file, flags) {
      // The tool is the server's own program under another name, so the server can stand in for it.
      const tool = [program.replace(/server$/, "check-aof")].find(isExecutable) ?? program;
      const child = spawn(tool, [...flags, file], {
        argv0: "redis-check-aof",
        env,
        stdio: ["pipe", "pipe", "ignore"],
      });
      let output = "";
      child.stdout.on("data", (chunk: Buffer) => (output += chunk.toString()));
      child.stdin.on("error", () => {}).end("y\n");
      await endOf(child);
      return output;
    },
  };
}

function fromImage({ dir, socket }: RedisPlace, env: NodeJS.ProcessEnv): RedisProgram {
  const run = async (command: string[], onLine: OnLine): Promise<Running> => {
    const { localEndpoint, runAttached } = await import("@baton/engine");
    try {
      return await runAttached(localEndpoint(env), {
        name: `baton-redis-${createHash("sha256").update(realpathSync(dir)).digest("hex").slice(0, 12)}`,
        image,
        command,
        user: `${process.getuid?.()}:${process.getgid?.()}`,
        binds: [`${dir}:/data`, `${dirname(socket)}:/sockets`],
        onLine,
      });
    } catch (error) {
      const advice = "No Redis: install redis-server or valkey-server, or set BATON_REDIS_URL.";
      throw new CliError(`${advice} The image ${image} could not stand in: ${messageOf(error)}`, 1);
    }
  };
  const inside = { dir: "/data", socket: `/sockets/${basename(socket)}` };
  return {
    // Given a full path, the image's entry point neither changes user nor takes over the files.
    serve: (onLine) => run(["/usr/local/bin/redis-server", ...redisFlags(inside)], onLine),
    async checkAof(file, flags) {
      const lines: string[] = [];
      const tool = ["/bin/sh", "-c", 'echo y | /usr/local/bin/redis-check-aof "$@"', "sh"];
      const { ended } = await run([...tool, ...flags, join(inside.dir, relative(dir, file))], (line) =>
        lines.push(line),
      );
      await ended;
      return lines.join("\n");
    },
  };
}
