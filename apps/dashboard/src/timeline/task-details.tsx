import type { Task } from "@baton/api/client";
import type { JSX } from "preact";
import { duration, plainText, timeOfDay } from "../format.ts";
import type { Lifetime } from "./lanes.ts";

/** A task's status message, probe output and last log lines. */
export function TaskOutput({ task: { name, release, message, probeOutput, lastLogs } }: { task: Task }): JSX.Element {
  return (
    <div class="column">
      <p>
        <code>{name}</code> (release {release}) {message}
      </p>
      {probeOutput && <pre>Its probe said: {plainText(probeOutput)}</pre>}
      {lastLogs && lastLogs.length > 0 && <pre tabIndex={0}>{plainText(lastLogs.join("\n"))}</pre>}
    </div>
  );
}

export function TaskDetails({ lifetime: { task, phases }, now }: { lifetime: Lifetime; now: number }): JSX.Element {
  const facts = [
    ["node", task.node],
    ["release", `${task.release}`],
    ["restarts", `${task.restarts}`],
    ...phases.map(({ phase, from, to }) => [
      phase,
      `${timeOfDay(from)}, ${duration(Math.max(0, Math.round(Math.min(to, now) - from)))}`,
    ]),
    ...(task.endedAt ? [["ended", timeOfDay(task.endedAt)]] : []),
    ...(task.exitCode === undefined ? [] : [["exit code", `${task.exitCode}`]]),
  ];
  return (
    <div class="task column" role="region" aria-label="Task">
      <TaskOutput task={task} />
      <dl>
        {facts.map(([term, text]) => (
          <div key={term}>
            <dt>{term}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}
