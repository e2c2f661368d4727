// Adds countdowns to reasons as they are read. Storing them would take a write every second.
import { describeTask, hasPassedMonitor, isReady, type Task } from "@baton/core";
import type { Reasons } from "./reasons.ts";
import type { NodeNamer } from "./tasks.ts";

const secondsUntil = (time: number, now: number): string => `${Math.max(0, Math.ceil((time - now) / 1000))} s`;

function timedPhrase(task: Task, now: number): string | undefined {
  const { stop, drain, signalledAt, startedAt, startAllowanceMs, notBefore } = task;
  if (task.abandoned || task.state === "removed") return undefined;
  if (signalledAt !== undefined) {
    const left = secondsUntil(signalledAt + task.template.stopGraceMs, now);
    return `is stopping: signalled, waiting for its exit, ${left} left until it is killed`;
  }
  if (stop && drain && task.state === "draining") {
    return `is ${describeTask(task)}, ${secondsUntil(drain.since + stop.drainTimeoutMs, now)} left`;
  }
  if (stop || task.ending) return undefined;
  if (task.state === "pending" && notBefore) return `is waiting to restart, ${secondsUntil(notBefore, now)} left`;
  if (task.state !== "running" || task.job || !startAllowanceMs) return undefined;
  const output = task.probe?.output ? `: ${task.probe.output}` : "";
  return `is waiting to be healthy, at most ${secondsUntil(startedAt! + startAllowanceMs, now)} left${output}`;
}

export function withTimeLeft(
  { reasons, reasonDetails }: Reasons,
  tasks: Task[],
  nameOf: NodeNamer,
  now: number,
): string[] {
  const watched = tasks.filter((task) => isReady(task) && !hasPassedMonitor(task));
  const monitorEnd = Math.max(0, ...watched.map(({ readyAt, monitorMs }) => readyAt! + monitorMs));
  return reasons.map((sentence, i) => {
    const { code, task: id } = reasonDetails[i]!;
    if (code === "monitoring" && monitorEnd > now) return `${sentence}, ${secondsUntil(monitorEnd, now)} left`;
    const task = tasks.find((one) => one.id === id && (code === "task-not-ready" || code === "task-stopping"));
    const phrase = task && timedPhrase(task, now);
    if (!phrase) return sentence;
    return `${task.slot === task.node ? `the task on ${nameOf(task.node)}` : `slot ${task.slot}`} ${phrase}`;
  });
}
