import type { Client, Run, Schedule, Service } from "@baton/api/client";
import { duration } from "@baton/core/words";
import { type ListLayout, printList } from "../terminal/list.ts";
import { print } from "../terminal/output.ts";
import { oneLine, prefixed, shorten } from "../terminal/text.ts";
import { ago, timeUntil } from "../terminal/time.ts";

const RUNS_SHOWN = 5;
const LINES_SHOWN = 10;

const timeOf = ({ startedAt, scheduledFor, endedAt }: Run): string | undefined => startedAt ?? scheduledFor ?? endedAt;

export const runLayout: ListLayout<Run> = {
  empty: "There are no runs.",
  columns: {
    RUN: ({ id = "-" }) => id,
    BY: ({ token = "schedule" }) => token,
    RELEASE: ({ release = "" }) => release,
    STARTED: (run) => (timeOf(run) ? ago(timeOf(run)!) : ""),
    TOOK: ({ durationMs }) => (durationMs === undefined ? "" : duration(durationMs)),
    STATE: ({ state }) => state,
    EXIT: ({ exitCode = "" }) => exitCode,
    DETAILS: ({ message }) => shorten(oneLine(message), 120),
  },
};

export function describeSchedule({ cron, timezone, nextRunAt }: Schedule): string {
  const next = nextRunAt ? `${nextRunAt.replace(".000", "")}, in ${timeUntil(nextRunAt)}` : "none";
  return oneLine(`Schedule: ${cron} (${timezone}). Next run: ${next}.`);
}

/** For `ps`, in which a scheduled service has no task for most of the time. */
export async function printSchedules(client: Client, services: Service[]): Promise<void> {
  for (const { name, schedule } of services) {
    if (!schedule) continue;
    print(`\n${name}: ${describeSchedule(schedule)}`);
    const runs = (await client.runs(name)).slice(0, RUNS_SHOWN);
    if (runs.length > 0) printList(runs, { format: "text" }, runLayout);
  }
}

function describeRun(run: Run): string {
  const { id, state, message, durationMs } = run;
  const when = timeOf(run) ? `, ${ago(timeOf(run)!)}` : "";
  const took = durationMs === undefined ? "" : `, in ${duration(durationMs)}`;
  return oneLine(
    `${id ? `Run ${id}` : "A run"}${when}: ${id && message !== state ? `${state}, ` : ""}${message}${took}`,
  );
}

/** For `why`: the last runs, and the end of the last one's log. */
export function describeRuns(runs: Run[]): string[] {
  const logged = runs.find(({ lastLogs }) => lastLogs !== undefined);
  return runs.flatMap((run) => {
    const lines = run === logged ? run.lastLogs!.slice(-LINES_SHOWN) : [];
    return [describeRun(run), ...(lines.length > 0 ? prefixed("  | ", lines.join("\n")) : [])];
  });
}
