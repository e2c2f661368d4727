import { isWildcardAddress, listenerKey } from "../model/ingress.ts";
import type { ServiceSpec } from "../model/spec.ts";
import { RefusedError, type Release } from "../model/stack.ts";
import { fixedHostPorts, hostPortsClash } from "../placement/claims.ts";
import { formerNames } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";

/** A port that the edge is to open for one service, and that the other's containers publish themselves. */
export function takesHostPort({ ingress }: ServiceSpec, { template }: ServiceSpec): string | undefined {
  const held = fixedHostPorts(template);
  const port = ingress.ports.find(({ published, hostIp }) =>
    held.some((other) => hostPortsClash(other, `${published}/tcp${isWildcardAddress(hostIp) ? "" : `@${hostIp}`}`)),
  );
  return port && listenerKey(port);
}

function takenOver(successor: ServiceSpec, old: ServiceSpec): string | undefined {
  const hostPort = fixedHostPorts(successor.template).find((port) =>
    fixedHostPorts(old.template).some((held) => hostPortsClash(port, held)),
  );
  const port = takesHostPort(successor, old) ?? hostPort;
  return port && `host port ${port}`;
}

/** A service is pruned only after success, and keeps its tasks until its ports are open. So neither can hand over in time. */
export function refuseHeldHostPorts(pass: StackPass, release: Release, short: string): void {
  const successor = release.services[short]!;
  const stoppedFirst = formerNames(pass, release, short);
  for (const name of [short, ...release.prune]) {
    const old = pass.activeService(name);
    if (!old || old.status?.wanted === 0 || stoppedFirst.includes(name)) continue;
    const { spec } = old.target;
    const ownPort = name === short ? takesHostPort(successor, spec) : undefined;
    const what = name === short ? ownPort && `host port ${ownPort}` : takenOver(successor, spec);
    if (!what) continue;
    const stop =
      spec.mode === "global" || spec.autoscale
        ? "deploy the file without it, with --prune"
        : `baton scale ${old.name}=0`;
    throw new RefusedError(
      "conflict",
      `${pass.fullName(short)} needs ${what}, which the running tasks of ${old.name} still use. Stop them first: ${stop}`,
    );
  }
}
