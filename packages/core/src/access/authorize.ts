import { serviceName } from "../model/basics.ts";
import type { Service } from "../model/service.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Change, Release } from "../model/stack.ts";
import type { Task } from "../model/task.ts";
import type { TokenRestrictions, OwnedNames, Permission } from "../model/token.ts";
import { RefusedError } from "../refusals.ts";
import { hasDriver, isOwnName } from "./ownership.ts";
import { requiredPermissions, type RuleContext } from "./permissions.ts";

const FIRST_UNPRIVILEGED_PORT = 1024;
/** The ports of Docker, swarm mode, Redis and Sentinel. A container that listened on one would be sent credentials. */
const infrastructurePorts = [2375, 2376, 2377, 7946, 6379, 26379];

export interface ClusterState {
  /** The services of every stack. */
  services: Service[];
  /** Other stacks' releases that are rolling out. */
  otherReleases: Release[];
  ownedNames?: OwnedNames[];
}

function covers(grant: string, permission: Permission): boolean {
  if (grant === permission) return true;
  const [, kind, start, end] = /^([a-z]+:)([^*]*)\*(.*)$/.exec(grant) ?? [];
  if (kind === undefined) return false;
  // A placeholder or `..` can lead to a value that the pattern does not match.
  const canEscape = /\{\{|(^|[:/])\.\.(\/|$)/.test(permission) && `${start}${end}` !== "";
  return !canEscape && permission.startsWith(kind + start) && permission.slice(kind.length).endsWith(end!);
}

const hostsOf = (specs: ServiceSpec[]): Set<string> =>
  new Set(specs.flatMap(({ ingress }) => ingress.routes.map(({ host = "*" }) => host)));

function ruleContextOf(stack: string, { reservedPorts }: TokenRestrictions, cluster: ClusterState): RuleContext {
  const specsOf = (isOwn: boolean): ServiceSpec[] =>
    cluster.services.filter((service) => (service.stack === stack) === isOwn).map(({ target }) => target.spec);
  const ours = hostsOf(specsOf(true));
  const theirs = hostsOf([
    ...specsOf(false),
    ...cluster.otherReleases.flatMap(({ services }) => Object.values(services)),
  ]);
  return {
    isOwn: (kind, name) => isOwnName(cluster.ownedNames ?? [], stack, kind, name),
    hasDriver: (name) => hasDriver(cluster.ownedNames ?? [], stack, name),
    // A host that another stack's wildcard covers is not free: a route for it would take those requests away.
    isFreeHost: (host) =>
      !theirs.has(host) && (ours.has(host) || !(theirs.has("*") || theirs.has(host.replace(/^[^.]+/, "*")))),
    isReservedPort: (port) =>
      port < FIRST_UNPRIVILEGED_PORT || infrastructurePorts.includes(port) || reservedPorts.includes(port),
  };
}

const missingPermissions = ({ grants }: TokenRestrictions, needs: Permission[]): Permission[] =>
  [...new Set(needs)].filter((permission) => !grants.some((grant) => covers(grant, permission)));

/** Refuses a deploy, update or rollback if a service that it changes needs a permission that the token lacks. */
export function authorizeRelease({ author, request }: Change, draft: Release, cluster: ClusterState): void {
  if (!author?.confinement) return;
  const context = ruleContextOf(draft.stack, author.confinement, cluster);
  const named =
    request.kind === "update"
      ? [request.service]
      : Object.keys(request.kind === "deploy" ? request.spec.services : draft.services);
  // Grants cannot be edited, so report all that are missing and the admin need make only one new token.
  const refused = new Map<string, Permission[]>();
  for (const short of named) {
    const name = serviceName(draft.stack, short);
    // Reusing another stack's service name would give access to its anonymous volumes and stored logs.
    if (!context.isOwn("service", name)) throw new RefusedError("foreign-service-name", { service: name });
    const missing = missingPermissions(author.confinement, requiredPermissions(draft.services[short]!, context));
    if (missing.length > 0) refused.set(name, missing);
  }
  if (refused.size === 0) return;
  const grants = [...refused.values()].flat();
  throw new RefusedError("grants-missing", { token: author.token, services: [...refused.keys()], grants });
}

/** An exec needs the same permissions as deploying the container. Without the task's `spec`, it needs `privileged`. */
export function authorizeExec(
  { token, confinement }: { token: string; confinement: TokenRestrictions },
  task: Pick<Task, "stack" | "service" | "template">,
  spec: ServiceSpec | undefined,
  ownedNames: OwnedNames[],
): void {
  const context = ruleContextOf(task.stack, confinement, { services: [], otherReleases: [], ownedNames });
  const needs: Permission[] = spec
    ? requiredPermissions({ ...spec, template: task.template, ingress: { ports: [], routes: [] } }, context)
    : ["privileged"];
  const grants = missingPermissions(confinement, needs);
  if (grants.length > 0)
    throw new RefusedError("grants-missing", { token, services: [task.service], grants, isExec: true });
}
