// The system's `ssh`: how it is called, and what its failures mean.
import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** What is left out comes from ssh's configuration. */
export interface Destination {
  host: string;
  user?: string;
  port?: number;
}

export class SshError extends Error {
  /** `no-server` means that the login worked, but the server behind it did not answer. */
  readonly kind: "no-program" | "host-key" | "login" | "network" | "no-server";

  constructor(kind: SshError["kind"], message: string) {
    super(message);
    this.kind = kind;
  }
}

export const lastLine = (output: string): string => output.trim().split(/\r?\n/).at(-1)?.trim() ?? "";

/** Reads why `ssh` ended from what it printed. */
export function loginFailure(output: string, exitCode: number | null): SshError {
  if (exitCode === 127) return new SshError("no-program", "there is no ssh command");
  if (/Host key verification failed|REVOKED HOST KEY|no matching host key type/.test(output)) {
    const hasChanged = /IDENTIFICATION HAS CHANGED|REVOKED HOST KEY/.test(output);
    return new SshError("host-key", `its host key ${hasChanged ? "is not the one on record" : "is unknown"}`);
  }
  const denial = /Permission denied \(.*\)|Too many authentication failures/.exec(output)?.[0];
  if (denial) return new SshError("login", denial);
  // With a jump host, the last line only says that the connection was closed.
  const cause = /^(?:ssh: |channel \d+: open failed: )(.*?)\r?$/m.exec(output)?.[1] ?? lastLine(output);
  return new SshError("network", cause.replace(/\.$/, "") || "the connection was closed");
}

export const optionFlags = (options: Record<string, string | number>): string[] =>
  Object.entries(options).flatMap(([name, value]) => ["-o", `${name}=${value}`]);

/** A user's configuration may ask for a terminal, a command or forwardings, all meant for interactive logins. */
export const withoutExtras = [
  "-T",
  "-a",
  "-x",
  ...optionFlags({ RemoteCommand: "none", ClearAllForwardings: "yes", PermitLocalCommand: "no", ConnectTimeout: 20 }),
];

export function destinationFlags({ host, user, port }: Destination): string[] {
  return [...(user ? ["-l", user] : []), ...(port ? ["-p", `${port}`] : []), "--", host];
}

/** ssh starts the connection to a jump host with $SHELL, which for a service's user refuses every command. */
export function sshEnv(): NodeJS.ProcessEnv {
  return /\/(nologin|false)$/.test(process.env.SHELL ?? "") ? { ...process.env, SHELL: "/bin/sh" } : process.env;
}

/** For a short run. The exit code is 127 if ssh is not installed. */
export function runSsh(args: string[]): Promise<{ exitCode: number | null; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const child = execFile("ssh", args, { env: sshEnv(), timeout: 60_000 }, (error, stdout, stderr) =>
      resolve({ exitCode: error?.code === "ENOENT" ? 127 : child.exitCode, stdout, stderr }),
    );
    child.stdin?.end();
  });
}

/** The settings that ssh's configuration gives a destination, by their names in lower case. */
export async function sshSettings(destination: Destination): Promise<Map<string, string>> {
  const { stdout } = await runSsh(["-G", ...destinationFlags(destination)]);
  return new Map([...stdout.matchAll(/^(\S+) (.*)$/gm)].map(([, name, value]) => [name!, value!]));
}

/** A socket's path has at most 103 bytes on macOS, and ssh gives meaning to `%`, `:` and spaces in it. */
const suitsSockets = (folder: string): boolean => /^[\w./+-]{1,58}$/.test(folder);

/** A new folder that only this user can open. Under the systemd units, only /dev/shm can be written. */
export function privateFolder(): string {
  const parents = [tmpdir(), "/tmp", "/dev/shm"].filter(suitsSockets);
  for (const parent of parents) {
    try {
      return mkdtempSync(join(parent, "baton-ssh-"));
    } catch {
      continue;
    }
  }
  throw new SshError("network", `ssh needs a folder for its sockets, and none of ${parents.join(", ")} can be written`);
}
