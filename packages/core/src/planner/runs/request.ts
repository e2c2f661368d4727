// `baton run`. The API makes the task with this, so that a refusal comes at once. The planner then starts it.
import { MAX_RUNS_AT_ONCE, type Run } from "../../model/run.ts";
import { goesBackOnData } from "../../model/service.ts";
import type { RunTask } from "../../model/task.ts";
import { hasWritableData } from "../../placement/data.ts";
import { hasResumed, isAdopting, isOnHold } from "../../recovery/marks.ts";
import { describeReason } from "../../reasons.ts";
import { RefusedError } from "../../refusals.ts";
import { Pass, type PassView, type ServiceInput } from "../pass.ts";
import { newRun, type RunOverrides } from "./new-run.ts";
import { isGoing, runsOfJob, suspensionOf } from "./runs.ts";
import { isStopped } from "../../model/suspension.ts";

export interface RunRequest extends Pick<Run, "token" | "client">, RunOverrides {
  id: string;
}

function obstacleToRun(pass: PassView): string | undefined {
  const { service, generation } = pass.input;
  if (pass.target.removing) return "it is being removed";
  if (pass.target.handedOver) return "another service has taken over its data";
  if (!hasResumed(service, generation) || isAdopting(service) || goesBackOnData(service))
    return "Baton is still finding out what it should run. Try again in a moment";
  if (isStopped(service)) return `it is stopped. Start it with: baton start ${service.name}`;
  if (suspensionOf(pass)) return `${suspensionOf(pass)}. Try again once that is over`;
  if (pass.runs.filter(isGoing).length < MAX_RUNS_AT_ONCE) return undefined;
  return `it has ${MAX_RUNS_AT_ONCE} runs going, which is the limit. End one with: baton cancel ${service.name} RUN`;
}

/** The service's own command must not run twice where its schedule or its data forbid that. */
function refuseSecondCopy(pass: PassView): void {
  const { spec, input } = pass;
  const service = input.service.name;
  const going = runsOfJob(pass);
  if (spec.schedule) {
    if (going[0] && spec.schedule.overlap !== "allow")
      throw new RefusedError("run-overlaps", { service, run: going[0].id });
  } else if (!spec.sharesData && [...pass.tasks, ...going].some(hasWritableData)) {
    throw new RefusedError("run-second-writer", { service });
  }
}

export function planRun(input: ServiceInput, { id, token, client, ...overrides }: RunRequest): RunTask {
  const pass = new Pass(input);
  const service = input.service.name;
  if (isOnHold(input.service, input.generation)) throw new RefusedError("on-hold", { name: service });
  const obstacle = obstacleToRun(pass);
  if (obstacle) throw new RefusedError("cannot-run", { service, obstacle });
  const hasOwnCommand = overrides.command || overrides.entrypoint ? true : undefined;
  if (!hasOwnCommand) refuseSecondCopy(pass);
  const task = newRun(pass, id, { token, client, hasOwnCommand }, overrides);
  if (!("rejections" in task)) return task;
  throw new RefusedError("cannot-run", { service, obstacle: `it ${describeReason({ code: "no-node", ...task })}` });
}
