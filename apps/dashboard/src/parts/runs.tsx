import type { Run, Schedule, Service } from "@baton/api/client";
import type { JSX } from "preact";
import { usePoll } from "../data/use-poll.ts";
import { duration, moment, plainText } from "../format.ts";
import { Empty, Loaded } from "./loaded.tsx";
import { Panel } from "./panel.tsx";
import { HealthBadge } from "./state.tsx";

const levels: Record<Run["state"], Service["health"]["level"]> = {
  starting: "busy",
  running: "busy",
  succeeded: "ok",
  failed: "problem",
  missed: "problem",
  skipped: "warning",
  cancelled: "idle",
};

export const nextRunOf = ({ nextRunAt }: Schedule): string =>
  nextRunAt ? `next run ${moment(nextRunAt)}` : "no next run";

function Entry({ run }: { run: Run }): JSX.Element {
  const { id, service, state, message, token, release, node, startedAt, scheduledFor, durationMs, lastLogs } = run;
  const at = startedAt ?? scheduledFor;
  return (
    <details class="release">
      <summary>
        <strong>{at ? moment(at) : "Not started"}</strong>
        <HealthBadge health={{ level: levels[state], label: state }} />
        <span class="grow muted">{message}</span>
        <span class="muted">
          {token ? `by ${token}` : "scheduled"}
          {durationMs !== undefined && `, took ${duration(durationMs)}`}
        </span>
      </summary>
      <div class="column">
        {id && (
          <p>
            Release {release} on {node}. For its whole log: <code>{`baton logs ${service}.run.${id}`}</code>
          </p>
        )}
        {lastLogs?.length ? <pre tabIndex={0}>{plainText(lastLogs.join("\n"))}</pre> : <p class="muted">No lines.</p>}
      </div>
    </details>
  );
}

/** A service with no schedule has this panel only once it has had a run. */
export function Runs({ service: { name, schedule } }: { service: Service }): JSX.Element | null {
  const loadable = usePoll("", 2000, (client) => client.runs(name));
  if (!schedule && !loadable.value?.length) return null;
  const times = schedule && (
    <span class="muted">
      <code>{schedule.cron}</code> ({schedule.timezone}), {nextRunOf(schedule)}
    </span>
  );
  return (
    <Panel title="Runs" tools={times}>
      <Loaded loadable={loadable}>
        {(runs) =>
          runs.length === 0 ? (
            <Empty>No run yet.</Empty>
          ) : (
            runs.map((run) => <Entry key={run.id ?? run.scheduledFor} run={run} />)
          )
        }
      </Loaded>
    </Panel>
  );
}
