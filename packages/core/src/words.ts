import type { Task } from "./model/task.ts";

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function duration(ms: number): string {
  const seconds = Math.round(ms / 100) / 10;
  if (seconds >= 7200) return `${Math.round(seconds / 360) / 10} h`;
  return seconds >= 120 ? `${Math.round(seconds / 6) / 10} min` : `${seconds} s`;
}

/** A short phrase for where a task stands. It holds no countdown, so it changes only when the task does. */
export function describeTask(task: Task): string {
  if (task.state === "removed") return task.ending?.message ?? `stopped${task.stop ? ` (${task.stop.reason})` : ""}`;
  if (task.abandoned) return "left behind on a lost node";
  if (task.desired === "stopped") {
    if (task.state === "draining") return `draining${task.drain?.waitingFor ? `: ${task.drain.waitingFor}` : ""}`;
    if (task.preStop?.exec && !task.signalledAt) return "running pre_stop";
    return task.signalledAt ? "signalled, waiting for its exit" : "stopping";
  }
  if (task.ending) return task.ending.message;
  switch (task.state) {
    case "pending":
      return task.notBefore ? "waiting to restart" : "getting its image and container";
    case "prepared":
      return task.desired === "prepared" ? "prepared" : "starting";
    case "starting":
      return "starting";
    case "running":
      if (task.postStart?.exec) return "running post_start";
      if (task.job) return "running";
      return `waiting to be healthy${task.probe?.output ? `: ${task.probe.output}` : ""}`;
    default:
      return task.asleep ? "asleep" : "ready";
  }
}

/** A number of bytes: `1.5 MiB`. */
export function byteSize(bytes: number): string {
  const power = Math.min(3, Math.max(0, Math.floor(Math.log2(bytes) / 10)));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
