import type { Release } from "../model/stack.ts";
import type { Mount } from "../model/template.ts";
import { writesData } from "../placement/data.ts";
import { RefusedError } from "../refusals.ts";
import type { StackPass } from "./stack-pass.ts";

const isNamedAfterSlot = (mount: Mount): boolean =>
  mount.type !== "tmpfs" && (mount.source === undefined || /\{\{[^}]*\.Task\.Slot/.test(mount.source));

/** Guarantee 8: the two modes have different slots, so data that is named after a slot would be left behind. */
export function checkChangeOfMode(pass: StackPass, release: Release, short: string): string[] {
  const before = pass.activeService(short)?.target.spec;
  const { mode, template } = release.services[short]!;
  if (!before || before.mode === mode) return [];
  const service = pass.fullName(short);
  const hasAnonymousVolumes = pass.input.claims?.some((one) => one.service === service && one.hasAnonymousVolumes);
  if (hasAnonymousVolumes || before.template.mounts.some(isNamedAfterSlot))
    throw new RefusedError("mode-changed", { service, from: before.mode, to: mode });
  if (!writesData(template) || pass.input.nodes.length < 2) return [];
  return [
    mode === "global"
      ? `${service} becomes global and writes to a volume. Each node has its own, which starts empty where the service has not run.`
      : `${service} is no longer global and writes to a volume. Its data stays, unused, on the nodes that lose their task.`,
  ];
}
