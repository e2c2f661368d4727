import { createHash } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  type Destination,
  destinationFlags,
  loginFailure,
  optionFlags,
  privateFolder,
  runSsh,
  withoutExtras,
} from "./program.ts";

export interface HostKey {
  /** As `ssh-keygen -l` prints it. */
  fingerprint: string;
  /** Its type and its base64, as in `known_hosts`. A bare fingerprint has none. */
  publicKey?: string;
}

/** Reads a line of `known_hosts`. A key in ssh's wire format starts with its type. */
function keyIn(line: string): Required<HostKey> | undefined {
  const base64 = line.split(/\s+/).find((field) => field.startsWith("AAAA"));
  const blob = Buffer.from(base64 ?? "", "base64");
  if (blob.length < 4) return undefined;
  const type = blob.toString("latin1", 4, 4 + blob.readUInt32BE(0));
  if (!/^[\w@.-]+$/.test(type)) return undefined;
  const fingerprint = `SHA256:${createHash("sha256").update(blob).digest("base64").replace(/=+$/, "")}`;
  return { fingerprint, publicKey: `${type} ${blob.toString("base64")}` };
}

/** The keys that `sshHostKeys` lists and does not revoke. */
export function trustedKeys(entries: string[]): HostKey[] {
  const revoked = new Set<string>();
  const keys = entries.flatMap((entry): HostKey[] => {
    const [first = ""] = entry.trim().split(/\s+/);
    if (first.startsWith("SHA256:")) return [{ fingerprint: first.replace(/=+$/, "") }];
    const key = keyIn(entry);
    if (!key || first === "@cert-authority") return [];
    if (first === "@revoked") revoked.add(key.fingerprint);
    return [key];
  });
  return keys.filter(({ fingerprint }) => !revoked.has(fingerprint));
}

/** The name of the host in a `known_hosts` file of Baton's own, whatever ssh's configuration calls it. */
export const hostAlias = "baton-node";

/** Makes ssh check the host's key against this one file, and nothing that its configuration names. */
export function onlyKnownHosts(file: string, checking: "yes" | "accept-new"): string[] {
  return optionFlags({
    StrictHostKeyChecking: checking,
    UserKnownHostsFile: file,
    GlobalKnownHostsFile: "/dev/null",
    HostKeyAlias: hostAlias,
    CheckHostIP: "no",
    UpdateHostKeys: "no",
    VerifyHostKeyDNS: "no",
    NoHostAuthenticationForLocalhost: "no",
  });
}

/** Connects only far enough to see the host's key. Unlike `ssh-keyscan`, it goes through a jump host. */
export async function fetchHostKey(destination: Destination): Promise<Required<HostKey>> {
  const folder = privateFolder();
  const file = join(folder, "known_hosts");
  try {
    const { stderr, exitCode } = await runSsh([
      "-N",
      ...onlyKnownHosts(file, "accept-new"),
      ...optionFlags({ BatchMode: "yes", PreferredAuthentications: "none", ControlPath: "none" }),
      ...withoutExtras,
      ...destinationFlags(destination),
    ]);
    const key = existsSync(file) ? keyIn(readFileSync(file, "utf8")) : undefined;
    if (key) return key;
    throw loginFailure(stderr, exitCode);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Says that the host's key is not trusted, and how to accept it. */
export async function describeUnknownHost(destination: Destination, othersKnown = false): Promise<string> {
  const what = othersKnown ? "is not the one on record, so this may be another machine" : "is unknown";
  const start = `The ssh host key of ${destination.host} ${what}`;
  try {
    const { fingerprint } = await fetchHostKey(destination);
    return `${start}. If \`ssh-keygen -lf\` shows this fingerprint for a key in the host's /etc/ssh, accept it with --ssh-host-key ${fingerprint}`;
  } catch (error) {
    return `${start}, and the host did not show it (${(error as Error).message}). Check the address, or give the key's fingerprint with --ssh-host-key.`;
  }
}
