import { createHash } from "node:crypto";

export interface HostKey {
  /** `ssh-ed25519`, for one. */
  type: string;
  /** As `ssh-keygen -l` prints it. */
  fingerprint: string;
}

/** Reads a public key in ssh's wire format, which starts with its type. */
export function hostKeyOf(blob: Buffer): HostKey {
  const type = blob.length < 4 ? "" : blob.toString("latin1", 4, 4 + blob.readUInt32BE(0));
  return { type, fingerprint: `SHA256:${createHash("sha256").update(blob).digest("base64").replace(/=+$/, "")}` };
}

/** The keys that `sshHostKeys` lists and does not revoke. A bare fingerprint has no type. */
export function trustedKeys(entries: string[]): { type?: string; fingerprint: string }[] {
  const revoked = new Set<string>();
  const keys = entries.flatMap((entry) => {
    const fields = entry.trim().split(/\s+/);
    if (fields[0]?.startsWith("SHA256:")) return [{ fingerprint: fields[0].replace(/=+$/, "") }];
    const blob = fields.find((field) => field.startsWith("AAAA"));
    if (!blob || fields[0] === "@cert-authority") return [];
    const key = hostKeyOf(Buffer.from(blob, "base64"));
    if (fields[0] === "@revoked") revoked.add(key.fingerprint);
    return [key];
  });
  return keys.filter(({ fingerprint }) => !revoked.has(fingerprint));
}
