import { createHash } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

let known: string | undefined;

function describeHost(): string {
  try {
    return readFileSync("/proc/sys/kernel/random/boot_id", "utf8") + readlinkSync("/proc/self/ns/net");
  } catch {
    return hostname();
  }
}

/** The same for processes that share a network stack, and so reach the same containers. It changes at a reboot. */
export function hostId(): string {
  return (known ??= createHash("sha256").update(describeHost()).digest("hex").slice(0, 16));
}
