import { isWildcardAddress, listenerKey } from "../model/ingress.ts";
import type { ServiceSpec } from "../model/spec.ts";
import { RefusedError, type Release } from "../model/stack.ts";
import type { Template } from "../model/template.ts";
import { fixedHostPorts, hostPortsClash } from "../placement/claims.ts";
import type { StackPass } from "./stack-pass.ts";

/** A port that the edge is to open for one service, and that the other's containers publish themselves. */
export function takesHostPort({ ingress }: ServiceSpec, { template }: ServiceSpec): string | undefined {
  const held = fixedHostPorts(template);
  const port = ingress.ports.find(({ published, hostIp }) =>
    held.some((other) => hostPortsClash(other, `${published}/tcp${isWildcardAddress(hostIp) ? "" : `@${hostIp}`}`)),
  );
  return port && listenerKey(port);
}

const repositoryOf = ({ image }: Template): string => image.replace(/(:[^/:@]+)?(@.*)?$/, "");

/** The same program on the same volume, and not said to tolerate a second copy: a database under a new name, say. */
function takesData(heir: ServiceSpec, old: ServiceSpec): string | undefined {
  if (old.update.order === "start-first" || repositoryOf(heir.template) !== repositoryOf(old.template))
    return undefined;
  const written = ({ mounts }: Template): string[] =>
    mounts.flatMap((mount) => (mount.type === "volume" && !mount.readOnly ? (mount.source ?? []) : []));
  return written(heir.template).find((volume) => written(old.template).includes(volume));
}

function takenOver(heir: ServiceSpec, old: ServiceSpec, isNew: boolean): string | undefined {
  const hostPort = fixedHostPorts(heir.template).find((port) =>
    fixedHostPorts(old.template).some((held) => hostPortsClash(port, held)),
  );
  const port = takesHostPort(heir, old) ?? hostPort;
  const volume = isNew && !heir.job && !old.job ? takesData(heir, old) : undefined;
  return port ? `host port ${port}` : volume && `the volume ${volume}`;
}

/** A service is pruned only after success, and keeps its tasks until its ports are open. So neither can hand over in time. */
export function refuseTakeovers(pass: StackPass, release: Release, short: string): void {
  const heir = release.services[short]!;
  for (const name of [short, ...release.prune]) {
    const old = pass.living(name);
    if (!old || old.status?.wanted === 0) continue;
    const { spec } = old.target;
    const ownPort = name === short ? takesHostPort(heir, spec) : undefined;
    const what = name === short ? ownPort && `host port ${ownPort}` : takenOver(heir, spec, !pass.living(short));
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
