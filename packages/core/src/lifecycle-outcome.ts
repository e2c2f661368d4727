// Guarantee 9 for `stop`, `start` and `restart`.
import { hasFinishedStop, isRestarting, type Service } from "./model/service.ts";
import type { LifecycleRequest } from "./model/stack.ts";
import { isStopped } from "./model/suspension.ts";
import { describeReason } from "./reasons.ts";

/** What one service says of such a change: why it failed, or else whether it has yet to finish. */
type Standing = { failure: string } | { isOver: boolean };

function standingOfStop(service: Service): Standing {
  const obstacle = service.status?.suspension?.obstacle;
  if (!isStopped(service)) return { failure: "it was started again" };
  if (service.suspensions!.some(({ isSuperseded }) => isSuperseded))
    return { failure: "a later release starts it again" };
  if (obstacle?.code === "unconfirmed-stop") return { failure: `it ${describeReason(obstacle)}` };
  return { isOver: hasFinishedStop(service) };
}

function standingOfRestart({ restart }: Service): Standing {
  return restart?.failure === undefined ? { isOver: !isRestarting(restart) } : { failure: restart.failure };
}

const words = {
  stop: { doing: "stopping", done: "is stopped" },
  start: { doing: "starting", done: "is started" },
  restart: { doing: "restarting", done: "is restarted" },
};

/** `services` are those that the change concerns, by full name. One that no longer exists has no record. */
export function lifecycleOutcome(
  kind: LifecycleRequest["kind"],
  subject: string,
  services: [name: string, record: Service | undefined][],
): { state: "running" | "succeeded" | "failed"; message: string } {
  const standings = services.map(([name, service]): Standing & { name: string } => {
    if (!service || service.target.removing) return { name, failure: "it was removed" };
    return { name, ...(kind === "stop" ? standingOfStop(service) : standingOfRestart(service)) };
  });
  if (standings.some((one) => "isOver" in one && !one.isOver))
    return { state: "running", message: `${subject} is ${words[kind].doing}.` };
  const failures = standings.flatMap((one) =>
    "failure" in one ? `${one.name} did not ${kind}: ${one.failure.replace(/\.$/, "")}` : [],
  );
  if (failures.length > 0) return { state: "failed", message: `${failures.join(". ")}.` };
  const next = kind === "stop" ? ` To bring it back: baton start ${subject}` : "";
  return { state: "succeeded", message: `${subject} ${words[kind].done}.${next}` };
}
