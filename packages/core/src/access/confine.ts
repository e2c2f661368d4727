import { serviceName } from "../model/basics.ts";
import type { Service } from "../model/service.ts";
import type { ServiceSpec } from "../model/spec.ts";
import { type Change, RefusedError, type Release } from "../model/stack.ts";
import type { Task } from "../model/task.ts";
import type { Confinement, Holdings, Need } from "../model/token.ts";
import { hasDriver, isOwnName } from "./holdings.ts";
import { needsOf, type Surroundings } from "./needs.ts";

const FIRST_UNPRIVILEGED_PORT = 1024;
/** Docker's, swarm mode's, Redis's and Sentinel's: whoever listens there is sent credentials. */
const infrastructurePorts = [2375, 2376, 2377, 7946, 6379, 26379];
const ITEMS_NAMED = 20;

export interface Neighbourhood {
  /** Those of all stacks. */
  services: Service[];
  /** Other stacks' releases that are rolling out. */
  otherReleases: Release[];
  holdings?: Holdings[];
}

function covers(grant: string, need: Need): boolean {
  if (grant === need) return true;
  const [, kind, start, end] = /^([a-z]+:)([^*]*)\*(.*)$/.exec(grant) ?? [];
  if (kind === undefined) return false;
  // Such a value can turn into one that the pattern does not match.
  const isEvasive = /\{\{|(^|[:/])\.\.(\/|$)/.test(need) && `${start}${end}` !== "";
  return !isEvasive && need.startsWith(kind + start) && need.slice(kind.length).endsWith(end!);
}

const hostsOf = (specs: ServiceSpec[]): Set<string> =>
  new Set(specs.flatMap(({ ingress }) => ingress.routes.map(({ host = "*" }) => host)));

function surroundingsOf(stack: string, { reservedPorts }: Confinement, known: Neighbourhood): Surroundings {
  const specsOf = (isOwn: boolean): ServiceSpec[] =>
    known.services.filter((service) => (service.stack === stack) === isOwn).map(({ target }) => target.spec);
  const ours = hostsOf(specsOf(true));
  const theirs = hostsOf([
    ...specsOf(false),
    ...known.otherReleases.flatMap(({ services }) => Object.values(services)),
  ]);
  return {
    isOwn: (kind, name) => isOwnName(known.holdings ?? [], stack, kind, name),
    hasDriver: (name) => hasDriver(known.holdings ?? [], stack, name),
    // An exact host would take its requests from another stack's wildcard.
    isFreeHost: (host) =>
      !theirs.has(host) && (ours.has(host) || !(theirs.has("*") || theirs.has(host.replace(/^[^.]+/, "*")))),
    isReservedPort: (port) =>
      port < FIRST_UNPRIVILEGED_PORT || infrastructurePorts.includes(port) || reservedPorts.includes(port),
  };
}

const lacking = ({ grants }: Confinement, needs: Need[]): Need[] =>
  [...new Set(needs)].filter((need) => !grants.some((grant) => covers(grant, need)));

function listed(items: string[], separator: string): string {
  const more = items.length > ITEMS_NAMED ? ` (and ${items.length - ITEMS_NAMED} more)` : "";
  return items.slice(0, ITEMS_NAMED).join(separator) + more;
}

/** An admin will paste this into a shell, and the file's author chose the text. */
const asFlag = (need: Need): string =>
  `--allow ${/^[\w.:/-]+$/.test(need) ? need : `'${need.replaceAll("'", "'\\''")}'`}`;

function refusal(token: string, action: string, missing: Need[]): RefusedError {
  const flags = listed([...new Set(missing)].map(asFlag), " ");
  return new RefusedError(
    "forbidden",
    `The token ${token} may not ${action}. That takes an admin, or a token that also has: ${flags}`,
  );
}

/** Judges each service that the change gives a spec, wherever that came from: a file, what runs, or an old release. */
export function confineRelease({ author, request }: Change, draft: Release, known: Neighbourhood): void {
  if (!author?.confinement) return;
  const around = surroundingsOf(draft.stack, author.confinement, known);
  const named =
    request.kind === "update"
      ? [request.service]
      : Object.keys(request.kind === "deploy" ? request.spec.services : draft.services);
  // All at once, since each further refusal would cost a new token.
  const refused = new Map<string, Need[]>();
  for (const short of named) {
    const name = serviceName(draft.stack, short);
    // A service's name leads to its anonymous volumes and its tasks' last log lines.
    if (!around.isOwn("service", name)) {
      throw new RefusedError("forbidden", `The name ${name} belongs to another stack. Rename the service.`);
    }
    const missing = lacking(author.confinement, needsOf(draft.services[short]!, around));
    if (missing.length > 0) refused.set(name, missing);
  }
  if (refused.size > 0)
    throw refusal(author.token, `run ${listed([...refused.keys()], ", ")}`, [...refused.values()].flat());
}

/** A command in a container reaches all that the container does. `spec` is that of the task's release, if on record. */
export function confineExec(
  { token, confinement }: { token: string; confinement: Confinement },
  task: Task,
  spec: ServiceSpec | undefined,
  holdings: Holdings[],
): void {
  const around = surroundingsOf(task.stack, confinement, { services: [], otherReleases: [], holdings });
  const needs: Need[] = spec
    ? needsOf({ ...spec, template: task.template, ingress: { ports: [], routes: [] } }, around)
    : ["privileged"];
  const missing = lacking(confinement, needs);
  if (missing.length > 0) throw refusal(token, `run commands in ${task.service}`, missing);
}
