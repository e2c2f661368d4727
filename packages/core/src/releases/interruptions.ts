// The edge holds requests during a replacement. These warnings name the traffic that it cannot hold.
import type { ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import { fixedHostPorts } from "../placement/claims.ts";
import { writesData } from "../placement/data.ts";
import type { StackPass } from "./stack-pass.ts";
import { takesHostPort } from "./host-ports.ts";
import { revisionOf } from "./targets.ts";
import { possibleConfig } from "../placement/start-first.ts";

function portWarnings(name: string, before: ServiceSpec, after: ServiceSpec): string[] {
  const moved = takesHostPort(before, after);
  if (moved) {
    return [
      `Port ${moved} of ${name} moves from the edge to mode: host. Requests to it will fail until the new task listens, and again at each later update.`,
    ];
  }
  const ports = fixedHostPorts(before.template);
  const exposure =
    before.template.options.networkMode === "host"
      ? "uses the host's network"
      : ports.length > 0 && `publishes ${ports.join(", ")} on the host`;
  return exposure ? [`${name} ${exposure}, past the edge. That traffic will fail while each task is replaced.`] : [];
}

/** Services call a database directly, not through the edge, so their calls fail while its only task is down. */
function callerWarnings(pass: StackPass, release: Release, short: string): string[] {
  const spec = release.services[short]!;
  const isDownMeanwhile = release.replicas[short] === 1 && possibleConfig(spec, spec.update).order === "stop-first";
  if (spec.mode === "global" || !isDownMeanwhile || !writesData(spec.template)) return [];
  const networks = new Set(spec.template.networks.map(({ name }) => name));
  const hasCallers = Object.entries(release.services).some(
    ([name, other]) => name !== short && !other.job && other.template.networks.some((one) => networks.has(one.name)),
  );
  return hasCallers
    ? [
        `${pass.fullName(short)} restarts, and has one task. Calls to it from other services will fail until it is ready.`,
      ]
    : [];
}

export function interruptionWarnings(pass: StackPass, release: Release): string[] {
  const replaced = release.members.flatMap((short) => {
    const { target, status } = pass.activeService(short) ?? {};
    const after = release.services[short]!;
    const isReplaced = target && status?.ready && !after.job && target.revision !== revisionOf(after);
    return isReplaced ? { short, name: pass.fullName(short), before: target.spec, after } : [];
  });
  const joiningOverlay = replaced.filter(
    ({ before, after }) => before.template.networking === "bridge" && after.template.networking === "both",
  );
  const overlayWarning = `This is the first deploy since baton network enable, so ${joiningOverlay.map(({ name }) => name).join(", ")} will restart to join the overlay network, changed or not.`;
  return [
    ...(joiningOverlay.length > 0 ? [overlayWarning] : []),
    ...replaced.flatMap(({ short, name, before, after }) => [
      ...portWarnings(name, before, after),
      ...callerWarnings(pass, release, short),
    ]),
  ];
}
