import { checkSecretKey, parseRedisUrl, type StoreSettings } from "@baton/store/settings";
import type { Logger } from "pino";
import type { Role, ServeOptions } from "./command.ts";
import { startFailure } from "./failure.ts";
import { prepareFolders, redisSocket } from "./folders.ts";
import { createLog } from "./log.ts";
import { type Report, supervisedFlag } from "./role-process.ts";
import { isListening } from "./sockets.ts";

interface RunningRole {
  stop(): Promise<void>;
}

/** Runs one role in this process, until a signal or the end of its supervisor. */
export async function runRole(role: Role, options: ServeOptions, env: NodeJS.ProcessEnv): Promise<void> {
  const supervised = env[supervisedFlag] !== undefined;
  // The edge's child processes run this same command, and must not think that they are supervised.
  delete env[supervisedFlag];
  const report = (message: Report): Promise<unknown> => new Promise((sent) => process.send?.(message, sent));
  // The edge adds its own listener. The others outlast a SIGHUP that was sent to the whole group.
  process.on("SIGHUP", () => {});
  if (supervised) process.on("disconnect", () => process.kill(process.pid, "SIGTERM"));
  if (supervised && !process.connected) process.exit(0);

  try {
    const log = createLog(role, env);
    stopOnSignal(await startRole(role, options, env, log), log);
  } catch (error) {
    const failure = startFailure(error);
    if (supervised) await report({ kind: "failed", message: failure.message, exitCode: failure.exitCode });
    // A role that failed halfway may hold connections, which would keep the process alive.
    setTimeout(() => process.exit(failure.exitCode), supervised ? 0 : 100).unref();
    if (supervised) return;
    throw failure;
  }
  if (supervised) await report({ kind: "started" });
}

async function startRole(role: Role, options: ServeOptions, env: NodeJS.ProcessEnv, log: Logger): Promise<RunningRole> {
  const context = { store: await storeSettings(env, log), env, log };
  if (role === "api") return (await import("@baton/api")).startApi(context);
  if (role === "edge") return (await import("@baton/edge")).startEdge(context);
  return (await import("@baton/worker")).startWorker({ ...context, localNode: options.localNode });
}

async function storeSettings(env: NodeJS.ProcessEnv, log: Logger): Promise<StoreSettings> {
  // The edge would find these faults only in its children, and restart them for ever.
  if (env.BATON_REDIS_URL) parseRedisUrl(env.BATON_REDIS_URL);
  checkSecretKey(env.BATON_SECRET_KEY);
  const folders = prepareFolders(env);
  const socket = redisSocket(folders);
  if (!env.BATON_REDIS_URL && !(await isListening(socket))) {
    log.warn(`No Redis at ${socket} yet. Run "baton serve" with no role on this data folder, or set BATON_REDIS_URL.`);
  }
  return {
    redisUrl: env.BATON_REDIS_URL || `unix://${socket.split("/").map(encodeURIComponent).join("/")}`,
    dataDir: folders.data,
    secretKey: env.BATON_SECRET_KEY || undefined,
  };
}

function stopOnSignal(running: RunningRole, log: Logger): void {
  let stopping = false;
  // Ctrl-C arrives twice, from the terminal and from the supervisor, so a repeat changes nothing.
  const stop = (): void => {
    if (stopping) return;
    stopping = true;
    running.stop().then(
      () => process.exit(0),
      (error: unknown) => {
        log.error({ err: error }, "did not stop cleanly");
        process.exit(1);
      },
    );
  };
  process.on("SIGINT", stop).on("SIGTERM", stop);
}
