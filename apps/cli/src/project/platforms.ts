// The platforms that an image is built for, and its name for each.
import type { Build } from "@baton/compose";
import { closestPlatform, platformOf } from "@baton/core";

/** `linux/arm64/v8` and `arm64` are both `linux/arm64`. */
export function normalPlatform(platform: string): string {
  const [os = "", arch, variant] = platform.toLowerCase().split("/");
  return arch ? platformOf({ os, arch }, variant) : platformOf({ os: "linux", arch: os });
}

/** The service's own platform, else those of its nodes that the file allows, else the first that the file names. */
export function platformsToBuild({ platform, recipe }: Build, ofNodes: string[]): string[] {
  if (platform) return [normalPlatform(platform)];
  const allowed = recipe.platforms.map(normalPlatform);
  if (allowed.length === 0) return ofNodes;
  const fitting = ofNodes.flatMap((one) => closestPlatform(nodeOf(one), allowed) ?? []);
  return fitting.length > 0 ? [...new Set(fitting)] : allowed.slice(0, 1);
}

/** A stand-in for a node of this platform, for the placement rules that take a node. */
export function nodeOf(platform: string): { engine: { os: string; arch: string } } {
  const [os = "", arch = "", variant = ""] = platform.split("/");
  return { engine: { os, arch: arch + variant } };
}

/** The classic store has one platform under a name, so all but the first get the platform in their tags. */
export function nameFor(name: string, platform: string, platforms: string[]): string {
  if (platform === platforms[0]) return name;
  return `${name}${/:[^/]+$/.test(name) ? "" : ":latest"}-${platform.replaceAll("/", "-")}`;
}
