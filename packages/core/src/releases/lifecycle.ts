// `baton stop`, `start` and `restart`. None of them makes a release or changes a target.
import { isRestarting, type Restart } from "../model/service.ts";
import type { Change, Decision, LifecycleRequest, Release } from "../model/stack.ts";
import { isStopped } from "../model/suspension.ts";
import { reachable } from "../reachable.ts";
import { RefusedError } from "../refusals.ts";
import { currentVersion } from "./draft.ts";
import { addImageNodes, spreadWarnings } from "./spread.ts";
import type { StackPass } from "./stack-pass.ts";
import { markSuperseded, resume, suspend, suspendedFor } from "./suspensions.ts";

const cause = { kind: "stop" } as const;

function setRestart(pass: StackPass, short: string, restart: Restart | undefined): void {
  pass.services.set(short, { ...pass.services.get(short)!, restart });
}

/** These services, and all that they depend on. */
function withDependencies(pass: StackPass, roots: string[]): string[] {
  const all = reachable(roots, (short) => Object.keys(pass.activeService(short)?.target.spec.dependsOn ?? {}));
  return [...all].filter((short) => pass.activeService(short));
}

function chosenBy(pass: StackPass, { service }: LifecycleRequest): string[] {
  if (service === undefined)
    return [...pass.services.keys()].filter((short) => pass.activeService(short) && !pass.isServiceOnHold(short));
  currentVersion(pass, service);
  if (pass.activeService(service)) return [service];
  throw new RefusedError("not-begun", { service: pass.fullName(service) });
}

export function decideLifecycle(pass: StackPass, request: LifecycleRequest, lookups: Change["lookups"]): Decision {
  const chosen = chosenBy(pass, request).toSorted();
  const subject = request.service === undefined ? pass.name : pass.fullName(request.service);
  const decide = { stop, start, restart }[request.kind];
  const onHold = [...pass.services.keys()].filter((short) => !request.service && pass.isServiceOnHold(short));
  const decision = decide(pass, chosen, subject, { ...request, lookups });
  if (decision.outcome === "accepted") {
    const verb = { stop: "stopped", start: "started", restart: "restarted" }[request.kind];
    pass.announce(`${subject} is being ${verb}.`);
  }
  const leftOut = onHold.map((short) => `${pass.fullName(short)} is on hold, and is left as it is.`);
  return { ...decision, subject, warnings: [...decision.warnings, ...leftOut] };
}

type Accepted = Extract<Decision, { warnings: string[] }>;

const isStoppedIn = (pass: StackPass, short: string): boolean => isStopped(pass.services.get(short)!);

function stop(pass: StackPass, services: string[], subject: string): Accepted {
  const { newest } = pass;
  // Guarantee 9: the release could neither succeed nor be said to have failed.
  if (newest?.state === "rolling" && (subject === pass.name || services.some((one) => newest.members.includes(one))))
    throw new RefusedError("release-under-way", { name: subject, stack: pass.name, release: newest.number });
  const running = services.filter((short) => !isStoppedIn(pass, short));
  suspend(pass, cause, [...new Set([...suspendedFor(pass, cause), ...services])]);
  markSuperseded(pass, cause, services, undefined);
  for (const short of running) {
    const { restart: before } = pass.services.get(short)!;
    if (isRestarting(before)) setRestart(pass, short, { ...before, state: "failed", failure: "it was stopped" });
  }
  const dependents = [...pass.services].flatMap(([short, { name, target }]) =>
    !isStoppedIn(pass, short) && !target.spec.job && services.some((one) => Object.hasOwn(target.spec.dependsOn, one))
      ? name
      : [],
  );
  const warnings = dependents.map((name) => `${name} depends on ${subject}, and keeps running.`);
  return { outcome: running.length > 0 ? "accepted" : "unchanged", services, warnings };
}

function startStopped(pass: StackPass, shorts: string[]): string[] {
  const stopped = shorts.filter((short) => isStoppedIn(pass, short) && !pass.isServiceOnHold(short));
  resume(pass, cause, stopped);
  for (const short of stopped) setRestart(pass, short, { kind: "start", state: "due", at: pass.now });
  return stopped;
}

/** All are told at once, so that their requests are held. Each service's planner waits for its dependencies. */
function start(pass: StackPass, chosen: string[]): Accepted {
  const all = withDependencies(pass, chosen).toSorted();
  const started = startStopped(pass, all);
  const services = all.filter((short) => isRestarting(pass.services.get(short)!.restart));
  const warnings = started
    .filter((short) => !chosen.includes(short))
    .map((short) => `${pass.fullName(short)} is started too, since it is depended on.`);
  return { outcome: started.length > 0 ? "accepted" : "unchanged", services, warnings };
}

function restart(
  pass: StackPass,
  chosen: string[],
  subject: string,
  { spread, lookups }: LifecycleRequest & Pick<Change, "lookups">,
): Accepted {
  const servers = chosen.filter((short) => !pass.services.get(short)!.target.spec.job);
  if (servers.length === 0) throw new RefusedError("job-not-restartable", { name: subject });
  const services = servers.filter((short) => !isStoppedIn(pass, short));
  if (services.length === 0) throw new RefusedError("is-stopped", { name: subject });
  for (const short of services) {
    addImageNodes(pass, short, lookups);
    setRestart(pass, short, { kind: "restart", state: "queued", at: pass.now, spread });
  }

  const warnings = servers.flatMap((short) => {
    const name = pass.fullName(short);
    if (!services.includes(short)) return `${name} stays stopped. To start it: baton start ${name}`;
    return spread ? spreadWarnings(pass, short) : [];
  });
  return { outcome: "accepted", services, warnings };
}

const isSpreading = (one: Restart | undefined): boolean => isRestarting(one) && one.state !== "queued" && !!one.spread;

/** Takes the next step of each stop, and lets each restart begin once those of its dependencies are complete. */
export function advanceLifecycle(pass: StackPass): void {
  suspend(pass, cause, suspendedFor(pass, cause));
  for (const [short, { restart: own }] of pass.services) {
    if (own?.state !== "queued") continue;
    const awaited = withDependencies(pass, [short])
      .map((name) => pass.services.get(name)!)
      .filter((other) => other.restart !== own && other.restart?.kind === "restart" && other.restart.at === own.at);
    // Services that were spread together would each count the others on both nodes, and all move.
    if (own.spread && [...pass.services.values()].some(({ restart: other }) => isSpreading(other))) continue;
    const failed = awaited.find((other) => other.restart!.state === "failed");
    if (failed) setRestart(pass, short, { ...own, state: "failed", failure: `${failed.name} failed first` });
    else if (!awaited.some((other) => isRestarting(other.restart))) setRestart(pass, short, { ...own, state: "due" });
  }
}

/**
 * A release starts its members as it reaches them, so that no old version starts first. This starts the other services
 * that they depend on. Returns warnings.
 */
export function startForRelease(pass: StackPass, { members, services }: Release): string[] {
  markSuperseded(pass, cause, members, true);
  const direct = members.flatMap((short) => Object.keys(services[short]!.dependsOn));
  const others = withDependencies(pass, direct).filter((short) => !members.includes(short));
  return startStopped(pass, others).map((short) => `${pass.fullName(short)} was stopped, and is started too.`);
}
