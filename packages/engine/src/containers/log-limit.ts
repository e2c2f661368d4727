// Docker does not say whether it has rotated a container's log. What it still has, and its settings, show if it may have.
import { parseBytes } from "@baton/core";
import type { ContainerDetails } from "../engine.ts";

/** `lineBytes` is what a driver writes for each line besides its text. Only these two drivers rotate. */
const drivers: Record<string, { lineBytes: number; defaults: Record<string, string> }> = {
  "json-file": { lineBytes: 69, defaults: { "max-file": "1" } },
  local: { lineBytes: 30, defaults: { "max-file": "5", "max-size": "20m" } },
};

/** Docker counts these sizes in powers of 1000, and a line's size on its disk is only estimated. */
const MARGIN = 0.85;

export function logLimitOf({
  Type = "",
  Config,
}: { Type?: string; Config?: Record<string, string> | null } = {}): ContainerDetails["logLimit"] {
  const driver = drivers[Type];
  const options = { ...driver?.defaults, ...Config };
  const fileBytes = parseBytes(options["max-size"] ?? "") ?? 0;
  if (!driver || fileBytes <= 0) return undefined;
  return { leastBytes: (Number(options["max-file"]) - 1) * fileBytes * MARGIN, lineBytes: driver.lineBytes };
}
