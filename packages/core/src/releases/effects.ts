// What a decided change does to what runs. Previews, warnings and the history all come from this one answer.
import type { Service } from "../model/service.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Task } from "../model/task.ts";
import { type Forecast, forecastService } from "../planner/forecast.ts";
import { isRebuiltFromLabels } from "../recovery/marks.ts";
import { beginService } from "./advance.ts";
import { removeService } from "./removal.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf } from "./targets.ts";

/** A version that a service has now, and the release that brought it. */
export interface RunningVersion {
  release: number;
  spec: ServiceSpec;
}

export interface Effect extends Forecast {
  short: string;
  /** Unset if the change creates the service. */
  before?: Service;
  /** With the target that it ends up with. */
  after: Service;
  /** What its tasks run, which during or after a failed rollout is not its target. Empty for a new service. */
  from: RunningVersion[];
  /** Set if a rollback or an abort takes it back: the release whose version it gets. */
  backTo?: number;
  /** The full name of an exclusive one-shot for which its tasks are stopped. */
  excludedBy?: string;
}

/** The stack once the release under way has reached every service, and has succeeded. */
function atEndOfRelease(pass: StackPass): StackPass {
  const end = pass.copy();
  const release = end.newest;
  if (release?.state !== "rolling") return end;
  for (const short of release.members) beginService(end, release, short);
  for (const short of release.prune) removeService(end, short);
  return end;
}

/** A task that was rebuilt from labels lacks its environment, so its release's record is asked first. */
function specOf(pass: StackPass, short: string, { target }: Service, task: Task): ServiceSpec {
  if (task.revision === target.revision) return target.spec;
  const recorded = pass.releases.get(task.release)?.services[short];
  if (recorded && revisionOf(recorded) === task.revision) return recorded;
  const { environment } = isRebuiltFromLabels(task) ? target.spec.template : task.template;
  return { ...target.spec, job: task.job, template: { ...task.template, environment } };
}

function versionsOf(pass: StackPass, short: string, service: Service, tasks: Task[]): RunningVersion[] {
  if (tasks.length === 0) return [service.target];
  const byRevision = new Map(tasks.toSorted((a, b) => a.release - b.release).map((task) => [task.revision, task]));
  // All but the template takes effect with no new task, so it is already the target's.
  return [...byRevision.values()].map((task) => {
    const { template, job } = specOf(pass, short, service, task);
    return { release: task.release, spec: { ...service.target.spec, template, job } };
  });
}

function backToOf(end: StackPass, { target }: Service): number | undefined {
  if (target.kind !== "rollback" || target.removing) return undefined;
  return target.skipJobs ? target.release : end.releases.get(target.release)?.restores;
}

/** `now` is the stack before a change was decided, and `decided` after. There is an effect for each service. */
export function effectsOf(now: StackPass, decided: StackPass): Effect[] {
  const end = atEndOfRelease(decided);
  const { nodes, generation, pins = [], tasks: stored = [] } = now.input;
  const tasksByService = new Map<string, Task[]>();
  for (const task of new Map([...now.orphans, ...stored].map((one) => [one.id, one])).values()) {
    if (!tasksByService.has(task.service)) tasksByService.set(task.service, []);
    tasksByService.get(task.service)!.push(task);
  }
  const effectOn = (short: string, after: Service): Effect => {
    const tasks = tasksByService.get(after.name) ?? [];
    const input = { now: now.now, generation, nonce: "", service: after, tasks, nodes, pins, claims: [], edges: [] };
    const forecast = forecastService(input);
    const before = now.activeService(short);
    const running = [...forecast.kept, ...forecast.stopped, ...forecast.finishing];
    const from = before ? versionsOf(now, short, before, running) : [];
    return { ...forecast, short, before, after, from, backTo: backToOf(end, after) };
  };
  const effects = [...end.services].map(([short, after]) => effectOn(short, after));

  // An exclusive one-shot that runs, or is going to, stops the services that it names, changed or not.
  const exclusive = effects.filter(
    ({ after: { target }, starts, kept, finishing }) =>
      target.spec.exclusive && (target.paused ? 0 : starts) + kept.length + finishing.length > 0,
  );
  return effects.map((effect) => {
    const { short, after } = effect;
    const excludedBy = exclusive.find((oneShot) => oneShot.after.target.spec.exclusive!.includes(short))?.after.name;
    if (excludedBy === undefined) return effect;
    const suspension = { cause: { kind: "exclusive" as const, service: excludedBy }, active: true };
    const suspended = { ...after, suspensions: [...(after.suspensions ?? []), suspension] };
    return { ...effectOn(short, suspended), canaryStep: undefined, excludedBy };
  });
}
