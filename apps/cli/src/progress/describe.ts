import type { Event, Service, Task } from "@baton/api/client";
import { oneLine, prefixed } from "../terminal/text.ts";
import { timeUntil } from "../terminal/time.ts";

export const shortImage = (image: string): string => image.replace(/(sha256:[\da-f]{12})[\da-f]+$/, "$1");

export function describeReplicas({
  mode,
  replicas: { wanted, ready, completed },
  state,
  stale,
  autoscale,
  schedule,
}: Service): string {
  if (schedule) return schedule.nextRunAt ? `next in ${timeUntil(schedule.nextRunAt)}` : "-";
  if (mode.endsWith("-job") || state === "completed") return `${completed}/${wanted} done`;
  return `${stale ? "?" : ready}/${wanted}${autoscale ? ` (auto ${autoscale.min}-${autoscale.max})` : ""}`;
}

export function describeState({ state, health, canary, maintenanceSince }: Service): string {
  // An earlier API sends no health.
  const { level, label } = health ?? { level: "busy", label: state };
  const shown = canary && level === "busy" ? `canary ${canary.step}/${canary.steps} at ${canary.percent}%` : label;
  return maintenanceSince && label !== "maintenance" ? `${shown}, maintenance` : shown;
}

/** A job's lines keep their spacing, and each is marked so that none can pass for Baton's own. */
export function describeEvent({ kind, stack, service, slot, message }: Event): string[] {
  const subject = oneLine(service === undefined ? stack : slot === undefined ? service : `${service}.${slot}`);
  if (kind === "output") return prefixed(`${subject} | `, message);
  const namesItsSubject = kind === "release" && [" ", "_"].some((next) => message.startsWith(stack + next));
  return [namesItsSubject ? oneLine(message) : `${subject}: ${oneLine(message)}`];
}

export function describeFailure(task: Task): string[] {
  const { service, slot, node, message, ending, exitCode, probeOutput, lastLogs } = task;
  const quote = (title: string, text: string | undefined): string[] =>
    text?.trim() ? [`  ${title}:`, ...prefixed("    | ", text)] : [];
  return [
    oneLine(`${service}.${slot} on ${node}: ${message}`),
    // Any other exit was the answer to Baton's own signal.
    ...(ending === "exited" && exitCode !== undefined ? [`  Exit code: ${exitCode}`] : []),
    ...quote("Probe output", probeOutput),
    ...quote("Last log lines", lastLogs?.join("\n")),
  ];
}
