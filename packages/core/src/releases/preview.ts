// Words the effects of a change: as a plan before it is made, and as the record that its release keeps.
import { rolloutOf } from "../model/service.ts";
import type { ChangeRequest, PlanEntry, ServiceChange } from "../model/stack.ts";
import { isStopped } from "../model/suspension.ts";
import { isCanarySlot } from "../model/task.ts";
import { plural } from "../words.ts";
import { differences, isRestartOf } from "./differences.ts";
import { type Effect, effectsOf } from "./effects.ts";
import { type Gate, gatesOf, stagesOf } from "./order.ts";
import { formerNames } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf } from "./targets.ts";
import type { Schedule } from "../model/run.ts";

const lineIf = (condition: unknown, line: string): string[] => (condition ? [line] : []);

const slotsBefore = ({ before }: Effect): number => Object.keys(before?.slots ?? {}).length;

function describeNew({ after: { target } }: Effect): string {
  const count = target.spec.mode === "global" ? "one task on each node" : plural(target.replicas, "replica");
  return `${count} of ${target.spec.template.image}`;
}

/** How the settings that the service ends up with differ from those that it has. */
function describeSettings({ from, before, after: { target }, backTo, slots }: Effect): string[] {
  // A halted rollout leaves each task on its version.
  if (target.paused) return [];
  // After a scale to 0, the rollout that is under way has no task to bring to its version.
  if (slots === 0 && before?.target.revision === target.revision && before.target.release === target.release) return [];
  const others = from.filter(({ spec }) => revisionOf(spec) !== target.revision).map(({ release }) => release);
  return [
    ...lineIf(backTo !== undefined && others.length > 0, `version: release ${others.join(", ")} -> ${backTo}`),
    ...new Set(from.flatMap(({ spec }) => differences(spec, target.spec))),
  ];
}

const describeCount = (effect: Effect): string[] =>
  lineIf(slotsBefore(effect) !== effect.slots, `replicas: ${slotsBefore(effect)} -> ${effect.slots}`);

function describeTasks({ starts, restarts, stopped, finishing, isOneShot }: Effect): string[] {
  const canaries = stopped.filter(({ slot }) => isCanarySlot(slot)).length;
  const stops = stopped.length - canaries - restarts;
  const adds = isOneShot ? 0 : starts - restarts;
  return [
    ...lineIf(finishing.length, "what is running is left to finish"),
    ...lineIf(isOneShot && starts, "runs again"),
    ...lineIf(restarts && !isOneShot, `restarts ${plural(restarts, "task")}`),
    ...lineIf(adds, `starts ${plural(adds, "task")}`),
    ...lineIf(stops, `stops ${plural(stops, "task")}`),
    ...lineIf(canaries, `stops ${plural(canaries, "canary task")}`),
  ];
}

/** The steps that a canary has yet to pass, once those that the user has promoted are behind it. */
function stepsAhead({ after: { target }, canaryStep }: Effect): string[] {
  if (canaryStep === undefined) return [];
  const next = Math.max(canaryStep, (target.promotedThrough ?? -1) + 1);
  return (target.spec.canary?.steps ?? []).slice(next).map(({ percent }) => `${percent}%`);
}

function describePromotion(effect: Effect): string[] {
  const { before, after } = effect;
  const canary = before && rolloutOf(before)?.canary;
  if (!canary || after.target.serial !== before.target.serial) return [];
  if (after.target.promotedThrough === before.target.promotedThrough) return [];
  const next = stepsAhead(effect)[0] ?? "100%";
  return [`new version's traffic: ${canary.percent}% -> ${next}${effect.slots === 0 ? ", once it is scaled up" : ""}`];
}

function describeRollout(effect: Effect): string[] {
  if (effect.restarts === 0 || effect.isOneShot) return [];
  if (effect.excludedBy) return [`all at once: it is stopped while ${effect.excludedBy} runs`];
  const { config, kind } = effect.after.target;
  const steps = stepsAhead(effect);
  const canary = steps.length > 0 ? `a canary at ${steps.join(", ")}, then ` : "";
  const pace = config.parallelism === 0 ? "all at once" : `${config.parallelism} at a time`;
  return [`${canary}${config.order}, ${pace}${kind === "update" ? `; on failure: ${config.failureAction}` : ""}`];
}

/** Until a service's turn comes, an earlier release goes on replacing its tasks, so the counts depend on the timing. */
function describeOvertaken({ before, after }: Effect, stage: number): string[] {
  if (!before || stage === 1 || before.target.paused || before.target.revision === after.target.revision) return [];
  const isRolling = (rolloutOf(before)?.state ?? "rolling") === "rolling";
  return lineIf(isRolling, `until its turn, it goes on toward release ${before.target.release}, so more may restart`);
}

type Outline = Pick<PlanEntry, "action" | "details">;

/** No change starts a task of a scheduled service. */
function outlineOfScheduled(effect: Effect, { cron, timezone }: Schedule): Outline {
  const times = effect.slots > 0 ? `runs at "${cron}" (${timezone})` : "its schedule is off";
  if (!effect.before) return { action: "create", details: [`${effect.after.target.spec.template.image}, ${times}`] };
  const [settings, count] = [describeSettings(effect), describeCount(effect)];
  const start = lineIf(isStopped(effect.before) && !isStopped(effect.after), "is started");
  const details = [...settings, ...count, ...start, ...describeTasks(effect)];
  if (details.length === 0) return { action: "keep", details };
  return { action: settings.length + start.length > 0 ? "update" : "scale", details: [...details, times] };
}

/** What differs and what that does to the tasks, without how and when. */
function outlineOf(effect: Effect): Outline {
  const { before, after, starts, restarts, isOneShot } = effect;
  if (after.target.removing) return { action: "remove", details: [] };
  if (after.target.spec.schedule) return outlineOfScheduled(effect, after.target.spec.schedule);
  if (!before) return { action: after.target.spec.job ? "run" : "create", details: [describeNew(effect)] };
  if (isOneShot && starts === 0 && before.target.revision !== after.target.revision)
    return { action: "keep", details: [...describeTasks(effect), "is not run again"] };
  const [settings, count, tasks] = [describeSettings(effect), describeCount(effect), describeTasks(effect)];
  const details = [...settings, ...count, ...tasks, ...lineIf(settings.length && !tasks.length, "no task restarts")];
  if (isOneShot && starts > 0) return { action: "run", details };
  if (count.length > 0 && settings.length + restarts === 0) return { action: "scale", details };
  return { action: details.length > 0 ? "update" : "keep", details };
}

/** What a release records of itself, so that nothing that happens later can change its history. */
export function changesOf(effects: Effect[]): ServiceChange[] {
  return effects.flatMap((effect): ServiceChange | [] => {
    const { before, after, from } = effect;
    const { action, details } = outlineOf(effect);
    const { name, target } = after;
    if (action === "keep") return [];
    if (action === "remove") return before ? { name, change: "removed", details } : [];
    if (!before) return { name, change: "added", details };
    return {
      name,
      change: from.every(({ spec }) => isRestartOf(spec, target.spec)) ? "restarted" : "changed",
      details,
    };
  });
}

const describeGate = ({ service, condition }: Gate): string =>
  `after ${service} ${{ started: "has started", healthy: "is ready", completed: "has completed" }[condition]}`;

/** What a change would do to each service, in the order in which it would do it, if all goes well. */
export function previewOf(now: StackPass, decided: StackPass, request: ChangeRequest): PlanEntry[] {
  const release = decided.newest?.state === "rolling" ? decided.newest : undefined;
  const gates = release ? gatesOf(decided, release) : new Map<string, Gate[]>();
  const stages = stagesOf(gates);

  const describeRemoval = (short: string): string[] => {
    if (!release?.prune.includes(short)) return ["its volumes stay"];
    const successor = release.members.find((name) => formerNames(decided, release, name).includes(short));
    const stops = successor ? [`stopped earlier, before ${now.fullName(successor)} starts on its data`] : [];
    return ["once the rest is ready; its volumes stay", ...stops];
  };

  const entryOf = (effect: Effect): Omit<PlanEntry, "service" | "tasks"> => {
    const { short, before, after } = effect;
    const { action, details } = outlineOf(effect);
    const stage = stages.get(short) ?? 1;
    const promotion = describePromotion(effect);
    if (action === "remove")
      return { action, stage: Math.max(0, ...stages.values()) + 1, details: describeRemoval(short) };
    if (action === "keep") {
      if (stages.has(short) && before && !before.status?.settled)
        return {
          action: effect.isOneShot ? "run" : "update",
          stage,
          details: ["it is not ready yet", ...describeOvertaken(effect, stage)],
        };
      const isLeftOut = request.kind === "deploy" && !Object.hasOwn(request.spec.services, short);
      const isHalted = after.target.paused && !before?.target.paused;
      const notes = [
        ...lineIf(isLeftOut, "not in the file; --prune removes it"),
        ...lineIf(isHalted, "its rollout stops where it is"),
      ];
      return { action, stage, details: [...promotion, ...details, ...notes] };
    }
    const found = before ? 0 : now.orphansOf(short).length;
    const excluded = after.target.spec.exclusive?.join(", ");
    const hasBegun = before?.target.release === release?.number;
    const how = [
      ...lineIf(found, `adopts ${plural(found, "container")}, and replaces those that differ`),
      ...lineIf(action === "run" && excluded, `first stops ${excluded}, and holds their requests until it has exited`),
      ...describeRollout(effect),
      ...new Set(hasBegun ? [] : gates.get(short)?.map(describeGate)),
      ...describeOvertaken(effect, stage),
    ];
    return { action, stage, details: [...promotion, ...details, ...how] };
  };

  const entries = effectsOf(now, decided).map((effect): PlanEntry => {
    const { after, starts, stopped, kept, finishing } = effect;
    const tasks = { start: starts, stop: stopped.length, keep: kept.length + finishing.length };
    return { service: after.name, ...entryOf(effect), tasks };
  });
  return entries.toSorted((a, b) => a.stage - b.stage || (a.service < b.service ? -1 : 1));
}
