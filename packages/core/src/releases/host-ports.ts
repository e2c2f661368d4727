import { isWildcardAddress, listenerKey } from "../model/ingress-keys.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import { fixedHostPorts, hostPortsClash } from "../placement/claims.ts";
import { RefusedError } from "../refusals.ts";
import { formerNames } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";

/** A port that the edge is to open for one service, and that the other's containers publish themselves. */
export function takesHostPort({ ingress }: ServiceSpec, { template }: ServiceSpec): string | undefined {
  const hostPorts = fixedHostPorts(template);
  const port = ingress.ports.find(({ published, hostIp }) =>
    hostPorts.some((other) =>
      hostPortsClash(other, `${published}/tcp${isWildcardAddress(hostIp) ? "" : `@${hostIp}`}`),
    ),
  );
  return port && listenerKey(port);
}

const commonHostPort = (a: ServiceSpec, b: ServiceSpec): string | undefined =>
  fixedHostPorts(a.template).find((port) => fixedHostPorts(b.template).some((other) => hostPortsClash(port, other)));

/**
 * Refuses a service that needs a host port of old tasks which stop only after it is ready: those of a pruned service,
 * or its own when the port moves to the edge.
 */
export function refuseHostPortsInUse(pass: StackPass, release: Release, short: string): void {
  const successor = release.services[short]!;
  const stoppedFirst = formerNames(pass, release, short);
  for (const name of [short, ...release.prune]) {
    const old = pass.activeService(name);
    if (!old || old.status?.wanted === 0 || stoppedFirst.includes(name)) continue;
    const { spec } = old.target;
    const port = takesHostPort(successor, spec) ?? (name === short ? undefined : commonHostPort(successor, spec));
    if (!port) continue;
    const canScale = spec.mode !== "global" && !spec.autoscale;
    throw new RefusedError("host-port-in-use", { service: pass.fullName(short), port, other: old.name, canScale });
  }
}
