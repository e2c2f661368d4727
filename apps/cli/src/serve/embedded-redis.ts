import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { explainFullDisk } from "@baton/store/disk";
import type { Logger } from "pino";
import { CliError } from "../cli-error.ts";
import { describeRepair, repairAof } from "./aof-repair.ts";
import { type Folders, redisSocket } from "./folders.ts";
import { chooseRedis } from "./redis-program.ts";
import { connectIfListening } from "./sockets.ts";
import type { Child } from "./supervised.ts";

/** Returns once Redis serves. If it refuses its files for a damaged end, they are repaired first. */
export async function launchRedis(folders: Folders, env: NodeJS.ProcessEnv, log: Logger): Promise<Child> {
  const socket = redisSocket(folders);
  const dir = join(folders.data, "redis");
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  await stopLeftoverRedis(socket);
  const redis = await chooseRedis({ dir, socket }, env, log);
  const redisLog = log.child({ child: "redis" });

  for (let isRepaired = false; ; isRepaired = true) {
    let lastWarning = "it gave no reason";
    const running = await redis.serve((line) => (lastWarning = logRedisLine(redisLog, line) ?? lastWarning));
    const end = await untilServing(socket, running.ended);
    if (end === undefined) {
      const ended = running.ended.then((how) => [how, explainFullDisk(folders.data)].filter(Boolean).join(". "));
      return { ...running, ended, started: Promise.resolve() };
    }
    const repair = isRepaired ? undefined : await repairAof(dir, redis);
    if (!repair) throw new CliError(`The embedded Redis did not start, ${end}: ${lastWarning} (in ${dir})`, 1);
    log.warn(describeRepair(repair));
  }
}

/** Two servers must never share the files, and one of a supervisor that was killed may still be there. */
async function stopLeftoverRedis(socket: string): Promise<void> {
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

/** Returns how Redis ended, if it did so first. */
async function untilServing(socket: string, ended: Promise<string>): Promise<string | undefined> {
  while (!(await answersPing(socket))) {
    const end = await Promise.race([ended, sleep(10)]);
    if (end !== undefined) return end;
  }
  return undefined;
}

/** Passes a line of Redis's on as JSON. Returns its text if it is a warning, which may explain a failure. */
function logRedisLine(log: Logger, line: string): string | undefined {
  const [, mark = "#", text = line] = /^\d+:\w \d+ \w+ \d+ [\d:.]+ (\S) (.*)$/.exec(line) ?? [];
  // Redis marks its greeting and its advice on tuning the kernel as warnings too.
  const isTrouble = /error|fail|can't|cannot|truncat/i.test(text) && !/overcommit|somaxconn|huge pages/i.test(text);
  log[mark !== "#" ? "debug" : isTrouble ? "warn" : "info"](text);
  return mark === "#" && text ? text : undefined;
}
