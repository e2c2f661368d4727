import type { NodeSummary } from "../model/node.ts";

type HasPlatform = { engine: { os: string; arch: string } };

interface Architecture {
  name: string;
  /** Of 32-bit ARM. Engines do not report the variants of other architectures. */
  variant?: number;
}

/** The kernel's and Debian's names, which Docker accepts beside its own. */
const aliases = new Map<string, Architecture>([
  ["x86_64", { name: "amd64" }],
  ["x86-64", { name: "amd64" }],
  ["aarch64", { name: "arm64" }],
  ["i386", { name: "386" }],
  ["i686", { name: "386" }],
  ["armhf", { name: "arm", variant: 7 }],
  ["armel", { name: "arm", variant: 6 }],
  ["loongarch64", { name: "loong64" }],
]);

const systems = new Set(["linux", "windows", "freebsd", "darwin", "wasi", "wasip1"]);

export function architectureOf(text: string, variant = ""): Architecture {
  const arm = /^arm(?:v(\d)\w*)?$/.exec(text);
  if (arm) return { name: "arm", variant: Number(arm[1] ?? /\d/.exec(variant)?.[0] ?? 7) };
  return aliases.get(text) ?? { name: text };
}

/**
 * Whether a node runs `OS`, `ARCH` or `OS/ARCH[/VARIANT]` with no emulator. amd64 also runs 386, and arm64 runs arm.
 */
export function runsNatively({ engine }: HasPlatform, platform: string): boolean {
  const parts = platform.toLowerCase().split("/");
  const [os, arch, variant] = parts.length === 1 && !systems.has(parts[0]!) ? [engine.os, ...parts] : parts;
  if (os !== engine.os) return false;
  if (!arch) return true;
  const [has, wanted] = [architectureOf(engine.arch), architectureOf(arch, variant)];
  if (has.name === wanted.name) return (wanted.variant ?? 0) <= (has.variant ?? 0);
  return (has.name === "amd64" && wanted.name === "386") || (has.name === "arm64" && wanted.name === "arm");
}

/**
 * The platform that rules a node out. Where no candidate runs them all, none is ruled out: the file then counts on
 * emulation, as with an amd64 image on an ARM laptop.
 */
export function unmetPlatform(node: NodeSummary, platforms: string[], candidates: NodeSummary[]): string | undefined {
  const unmet = (one: NodeSummary): string | undefined => platforms.find((platform) => !runsNatively(one, platform));
  return candidates.some((candidate) => !unmet(candidate)) ? unmet(node) : undefined;
}

/** As Docker writes it: `linux/amd64`, `linux/arm/v7`. */
export function platformOf({ os, arch }: HasPlatform["engine"], variant?: string): string {
  const architecture = architectureOf(arch, variant);
  return `${os}/${architecture.name}${architecture.variant ? `/v${architecture.variant}` : ""}`;
}

/** Of several platforms, the node's own, or else one that it runs with no emulator. */
export const closestPlatform = (node: HasPlatform, platforms: string[]): string | undefined =>
  platforms.find((one) => one === platformOf(node.engine)) ?? platforms.find((one) => runsNatively(node, one));
