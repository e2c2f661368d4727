import { existsSync } from "node:fs";
import { explainFullDisk } from "@baton/store/disk";
import { CliError } from "../cli-error.ts";
import { roles, type ServeOptions } from "./command.ts";
import { launchRedis } from "./embedded-redis.ts";
import { messageOf, startFailure } from "./failure.ts";
import { prepareFolders } from "./folders.ts";
import { lockDataFolder } from "./lock.ts";
import { createLog } from "./log.ts";
import { installedVersion, launchRole } from "./role-process.ts";
import { Supervised } from "./supervised.ts";

/** Longer than the edge takes to drain. */
const stopGraceMs = 60_000;

/**
 * Runs every role, and the embedded Redis, as children of this process until SIGINT or SIGTERM. SIGHUP
 * replaces the roles with the version that is installed by then.
 */
export async function supervise(options: ServeOptions, env: NodeJS.ProcessEnv): Promise<void> {
  const log = createLog("supervisor", env);
  const folders = prepareFolders(env);
  const unlock = await lockDataFolder(folders);

  const redis = new Supervised("embedded Redis", () => launchRedis(folders, env, log), log);
  const children = new Map(
    roles.map((role) => [role, new Supervised(role, () => launchRole(role, options, env), log)]),
  );
  const signalled = new Promise<NodeJS.Signals>((resolve) => process.on("SIGINT", resolve).on("SIGTERM", resolve));
  const reload = (version: string): void => {
    log.info({ version }, "reloading; ports stay open");
    for (const [role, child] of children) {
      if (role === "edge") child.signal("SIGHUP");
      else child.replace(stopGraceMs);
    }
  };
  const refuse = (error: unknown): void =>
    log.error(
      { reason: messageOf(error) },
      "the installed Baton does not run, so nothing is reloaded. Install it again",
    );
  let isRunning = false;
  process.on("SIGHUP", () => void (isRunning && installedVersion().then(reload, refuse)));

  const run = async (): Promise<NodeJS.Signals> => {
    // An edge that has routes on disk serves them while Redis cannot start, as on a full disk.
    const { savedTablePath } = await import("@baton/edge");
    if (!env.BATON_REDIS_URL) await redis.start({ isNeeded: !existsSync(savedTablePath(folders.data)) });
    await Promise.all([...children.values()].map((child) => child.start()));
    isRunning = true;
    log.info({ dataDir: folders.data }, "Baton is running");
    return signalled;
  };
  try {
    log.info({ signal: await Promise.race([signalled, run()]) }, "stopping; containers keep running");
  } catch (error) {
    const failure = startFailure(error);
    if (!explainFullDisk(folders.data)) throw failure;
    throw new CliError(`The disk of ${folders.data} is full: free some space and start again. ${failure.message}`, 1);
  } finally {
    await Promise.all([...children.values()].map((child) => child.stop(stopGraceMs)));
    await redis.stop(stopGraceMs);
    unlock();
  }
}
