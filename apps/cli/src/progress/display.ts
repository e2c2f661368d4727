import type { Change, Service, Task } from "@baton/api/client";
import { alignColumns, canShowPanel, type Line, print, showPanel, type Style } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";
import { clockTime } from "../terminal/time.ts";
import { describeEvent, describeReplicas, describeState } from "./describe.ts";

/** In a log, a wait is explained once it has lasted this long. */
const STALL_MS = 5000;
const REPEAT_MS = 30_000;

export type Display = (change: Change) => void;

/** Prints what a command waits for once it stalls, and then periodically, so that CI does not see it as hung. */
export class StallNotes {
  #dueAt = performance.now() + STALL_MS;

  progressed(): void {
    this.#dueAt = performance.now() + STALL_MS;
  }

  offer(lines: string[]): void {
    if (lines.length === 0 || performance.now() < this.#dueAt) return;
    this.#dueAt = performance.now() + REPEAT_MS;
    for (const line of lines) print(`${clockTime(new Date().toISOString())} ${oneLine(line)}`);
  }
}

export const reasonsOf = (services: Service[]): string[] =>
  services.flatMap(({ name, reasons }) => reasons.map((reason) => `${name}: ${reason}`));

function styleOfTask({ failed, desired, state, stale }: Task): Style | undefined {
  if (failed) return "red";
  if (desired === "stopped") return "dim";
  return state === "ready" && !stale ? "green" : "yellow";
}

function serviceLines(service: Service, tasks: Task[]): Line[] {
  const isWell = service.health?.level === "ok";
  // Tasks on the move come first, since a long panel is cut at the bottom.
  const moving = tasks.filter((task) => styleOfTask(task) !== "green");
  const shown = tasks.length > 12 ? moving : tasks;
  const rows = alignColumns(
    shown.map(({ slot, node, release, message }) => [
      service.mode.startsWith("global") ? "global" : slot.replace(/^\d/, "slot $&"),
      node,
      `release ${release}`,
      message,
    ]),
  );
  // The rows already say what each slot is doing.
  const reasons = service.reasons.filter((_, i) => {
    // An earlier API sends no details.
    const { code = "", task } = service.reasonDetails?.[i] ?? {};
    return !(["task-not-ready", "task-stopping"].includes(code) && shown.some(({ id }) => id === task));
  });
  return [
    {
      text: `${service.name}   ${describeReplicas(service)}   ${describeState(service)}`,
      style: isWell ? "green" : "bold",
    },
    ...rows.map((row, i) => ({ text: `  ${row}`, style: styleOfTask(shown[i]!) })),
    ...reasons.map((reason): Line => ({ text: `  ${reason}`, style: "dim" })),
  ];
}

function showLive({ events, services, tasks, message }: Change): void {
  for (const line of events.filter(({ kind }) => kind !== "task").flatMap(describeEvent)) print(line);
  const tasksOf = ({ name }: Service): Task[] => tasks.filter(({ service }) => service === name);
  const busyFirst = services.toSorted((a, b) => Math.sign(tasksOf(b).length) - Math.sign(tasksOf(a).length));
  const ordered = services.length > 8 ? busyFirst : services;
  showPanel([{ text: message }, ...ordered.flatMap((service) => serviceLines(service, tasksOf(service)))]);
}

function plainDisplay(): Display {
  const notes = new StallNotes();
  return ({ events, services, state, message }) => {
    for (const event of events) for (const line of describeEvent(event)) print(`${clockTime(event.at)} ${line}`);
    const reasons = reasonsOf(services);
    if (events.length > 0) notes.progressed();
    else if (state === "pending" || state === "running") notes.offer(reasons.length > 0 ? reasons : [message]);
  };
}

/** A panel with a row per task on a terminal, and a line per event anywhere else. */
export const createDisplay = (): Display => (canShowPanel() ? showLive : plainDisplay());
