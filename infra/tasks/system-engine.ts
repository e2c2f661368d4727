import { spawn } from "node:child_process";
import { existsSync, openSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseEnv } from "node:util";
import { localEndpoint, openEngine } from "@baton/engine";
import { findProgram } from "../images/programs.ts";
import { hasSystemd, isRoot, mustRun } from "./commands.ts";
import { missingOf, type SystemPackage } from "./packages.ts";

const logFile = "/var/log/baton-dockerd.log";

/** Why the user's engine cannot be used, if it cannot. */
async function engineProblem(): Promise<string | undefined> {
  const engine = openEngine(localEndpoint(process.env));
  return engine
    .ping()
    .then(
      () => undefined,
      (error: Error) => error.message,
    )
    .finally(() => engine.close());
}

/** None where there is any sign of an engine, since Debian's package would replace another maker's. */
export function enginePackages(): SystemPackage[] {
  if (existsSync(localEndpoint({ ...process.env, DOCKER_HOST: "" }).replace("unix://", ""))) return [];
  return missingOf([
    { name: "docker.io", programs: ["dockerd"] },
    { name: "iptables", programs: ["iptables"] },
    ...(hasCliPackage() ? [{ name: "docker-cli", programs: ["docker"] }] : []),
  ]);
}

/** From Debian 13 on, `docker.io` only recommends the `docker` command. Ubuntu's still contains it. */
function hasCliPackage(): boolean {
  const { ID, VERSION_ID } = existsSync("/etc/os-release")
    ? (parseEnv(readFileSync("/etc/os-release", "utf8")) as NodeJS.Dict<string>)
    : {};
  // Testing and unstable have no version.
  return ID === "debian" && Number(VERSION_ID ?? Infinity) >= 13;
}

/** An engine that this starts is left running, as its containers are. */
export async function ensureEngine(): Promise<void> {
  const problem = await engineProblem();
  if (!problem) return;
  const dockerd = findProgram("dockerd");
  if (!isRoot() || !dockerd || process.env.DOCKER_HOST) throw new Error(problem);

  let gaveUp = false;
  if (hasSystemd()) {
    console.log("Starting Docker with systemctl");
    await mustRun(["systemctl", "start", "docker"]);
  } else {
    console.log(`Starting Docker, which logs to ${logFile}`);
    const log = openSync(logFile, "a", 0o600);
    const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
    spawn(dockerd, [], { cwd: "/", env, detached: true, stdio: ["ignore", log, log] })
      .on("exit", () => (gaveUp = true))
      .unref();
  }
  for (const deadline = Date.now() + 60_000; await engineProblem(); await sleep(200)) {
    if (gaveUp || Date.now() > deadline) {
      throw new Error(`Docker did not start. Its reason is in ${hasSystemd() ? "journalctl -u docker" : logFile}.`);
    }
  }
}
