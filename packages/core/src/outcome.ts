import { lifecycleOutcome } from "./lifecycle-outcome.ts";
import { serviceName } from "./model/basics.ts";
import { isFilled, isOnTrial, rolloutOf, type Service } from "./model/service.ts";
import type { DecidedChange, Release, Stack } from "./model/stack.ts";
import { isStopped } from "./model/suspension.ts";
import { isOnHold } from "./recovery/marks.ts";
import { scaledToZero } from "./releases/scaled-to-zero.ts";
import { plural } from "./words.ts";

export interface Outcome {
  state: "running" | "succeeded" | "failed";
  message: string;
}

export interface OutcomeInput {
  generation: string;
  stack?: Stack;
  /** The release that the change's decision names. */
  release?: Release;
  services: Service[];
}

const running = (message: string): Outcome => ({ state: "running", message });
const succeeded = (message: string): Outcome => ({ state: "succeeded", message });
const failed = (message: string): Outcome => ({ state: "failed", message });

/** A failed removal is reported, but Baton keeps trying it. */
function removalProblem(services: Service[]): string | undefined {
  const stuck = services.find((service) => service.target.removing && rolloutOf(service)?.state === "failed");
  return stuck && `${stuck.name} is not removed yet: ${stuck.rollout!.failure}`;
}

export function outcomeOfRelease(record: Release, services: Service[]): Outcome {
  const { number, state, reason, prune, stack } = record;
  const release = `Release ${number} of ${stack}`;
  switch (state) {
    case "rolling":
      return running(`${release} is rolling out.`);
    case "rolling-back":
      return running(`${release} failed and is being rolled back: ${reason}`);
    case "succeeded": {
      const leaving = services.filter(
        ({ name, target }) => target.removing && prune.some((short) => serviceName(stack, short) === name),
      );
      const stopped = scaledToZero(record).map((short) => serviceName(stack, short));
      const aside = stopped.length > 0 ? ` Scaled to 0, and not running: ${stopped.join(", ")}.` : "";
      if (leaving.length === 0) return succeeded(`${release} is ready.${aside}`);
      const problem = removalProblem(leaving);
      return problem
        ? failed(`${release} is ready, but ${problem}`)
        : running(`${release} is ready, and is removing services.`);
    }
    case "rolled-back":
      return failed(`${release} failed and was rolled back: ${reason}`);
    case "paused":
      return failed(`${release} failed and is paused: ${reason} Deploy again, or run: baton rollback ${stack}`);
    case "failed":
      return failed(`${release} failed: ${reason}`);
    case "superseded":
      return failed(`${release} was superseded: ${reason}`);
  }
}

function outcomeOfScale(name: string, count: number, service: Service | undefined): Outcome {
  if (!service || service.target.removing) return failed(`${name} was removed before it had scaled.`);
  const { target, status, rollout } = service;
  if (target.replicas !== count)
    return failed(`Scaling ${name} was superseded: it now has a count of ${target.replicas}.`);
  if (isStopped(service))
    return succeeded(`${name} is stopped, and will have ${plural(count, "replica")} once started.`);
  if (status?.serial !== target.serial || status.wanted !== count) return running(`${name} is scaling.`);
  // Old tasks stay while a rollout is paused or a canary is on trial, so the service does not settle.
  const isStopping = status.causes?.some(({ code }) => code === "task-stopping");
  const keepsOldTasks = target.paused || (isOnTrial(rolloutOf(service)) && !isStopping);
  if (status.settled || (keepsOldTasks && isFilled(status)))
    return succeeded(`${name} has ${plural(count, "replica")}.`);
  if (rollout?.state === "failed")
    return failed(`${name} did not reach ${plural(count, "replica")}: ${rollout.failure}`);
  return running(`${name} is scaling.`);
}

/** Guarantee 9: a change succeeds only once Baton has observed the state that it asked for. */
export function outcomeOf(change: DecidedChange, { generation, stack, release, services }: OutcomeInput): Outcome {
  const { decision } = change;
  if (decision.outcome === "refused") return failed(decision.refusal.message);
  if (decision.plan) return succeeded("Nothing was changed.");
  if (stack && isOnHold(stack, generation)) {
    return failed(
      `Redis lost writes, so ${change.stack} is on hold and its containers are left as they are. Deploy it again to resume.`,
    );
  }
  if (change.kind === "remove") {
    if (!stack) return succeeded(`${change.stack} is removed. Its volumes are kept.`);
    const problem = stack.removing ? removalProblem(services) : undefined;
    if (problem) return failed(problem);
    return stack.removing
      ? running(`${change.stack} is being removed.`)
      : failed(`Removing ${change.stack} was superseded by a deploy.`);
  }
  if (change.kind === "stop" || change.kind === "start" || change.kind === "restart") {
    const names = decision.services!.map((short) => serviceName(change.stack, short));
    const concerned = names.map((name): [string, Service | undefined] => [
      name,
      services.find((one) => one.name === name),
    ]);
    return lifecycleOutcome(change.kind, decision.subject!, concerned);
  }
  if (change.replicas) {
    const outcomes = Object.entries(change.replicas).map(([short, count]) => {
      const name = serviceName(change.stack, short);
      const service = services.find((one) => one.name === name);
      return outcomeOfScale(name, count, service);
    });
    const worst = outcomes.find(({ state }) => state === "failed") ?? outcomes.find(({ state }) => state === "running");
    return worst ?? succeeded(outcomes.map(({ message }) => message).join(" "));
  }
  if (!release)
    return failed(`The release is no longer on record: ${change.stack} was removed, or many releases followed.`);
  if (change.kind === "promote") return succeeded(`Release ${release.number} of ${change.stack} goes on.`);
  if (change.kind === "abort" && release.state === "rolled-back") {
    return succeeded(`Release ${release.number} of ${change.stack} was rolled back: ${release.reason}`);
  }
  return outcomeOfRelease(release, services);
}
