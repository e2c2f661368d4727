import { execFile, fork } from "node:child_process";
import { promisify } from "node:util";
import { CliError } from "../cli-error.ts";
import type { Role, ServeOptions } from "./command.ts";
import { type Child, endOf } from "./supervised.ts";

/** Tells a role that its parent is the supervisor. Not a setting. */
export const supervisedFlag = "BATON_INTERNAL_SUPERVISED";

/** After an upgrade a newer role reports to an older supervisor, so fields may be added but never changed. */
export type Report = { kind: "started" } | { kind: "failed"; message: string; exitCode: 1 | 2 };

/** The version on disk, from which a role would now start. Rejects if that program does not run. */
export async function installedVersion(): Promise<string> {
  const { stdout } = await promisify(execFile)(process.execPath, [process.argv[1] ?? "", "--version"], {
    timeout: 60_000,
  });
  return stdout.trim();
}

/** Runs `baton serve ROLE`. The channel to it closes when this process dies, upon which it stops. */
export function launchRole(role: Role, options: ServeOptions, env: NodeJS.ProcessEnv): Child {
  const flags = role === "worker" && !options.localNode ? ["--no-local-node"] : [];
  const child = fork(process.argv[1] ?? "", ["serve", role, ...flags], {
    env: { ...env, [supervisedFlag]: "1" },
    stdio: ["ignore", "inherit", "inherit", "ipc"],
  });
  return {
    started: new Promise((resolve, reject) => {
      child.on("message", (report: Report) => {
        if (report.kind === "started") resolve();
        if (report.kind === "failed") reject(new CliError(report.message, report.exitCode));
      });
    }),
    ended: endOf(child),
    signal: (signal) => void child.kill(signal),
  };
}
