import type { Task } from "@baton/api/client";
import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { moment, timeOfDay } from "../format.ts";
import { Empty } from "../parts/loaded.tsx";
import { lanesOf, latestChange, type Lifetime, lifetimeOf, phases, type Span, ticksIn } from "./lanes.ts";
import { TaskDetails } from "./task-details.tsx";

const FRAME_MS = 250;
const HOUR_MS = 3_600_000;

const percent = (share: number): string => `${(share * 100).toFixed(3)}%`;
const within = (span: Span, outer: Span): Span => ({
  from: Math.max(span.from, outer.from),
  to: Math.min(span.to, outer.to),
});

function positionOf({ from, to }: Span, outer: Span): { left: string; width: string } {
  const length = outer.to - outer.from || 1;
  return { left: percent((from - outer.from) / length), width: percent(Math.max(0, to - from) / length) };
}

function useElapsed(isRunning: boolean): number {
  const [elapsed, setElapsed] = useState(() => performance.now());
  useEffect(() => {
    const timer = isRunning ? window.setInterval(() => setElapsed(performance.now()), FRAME_MS) : undefined;
    return () => clearInterval(timer);
  }, [isRunning]);
  return elapsed;
}

interface BarProps {
  lifetime: Lifetime;
  view: Span;
  now: number;
  isCurrent: boolean;
  isChosen: boolean;
  onChoose: () => void;
}

function Bar({ lifetime, view, now, isCurrent, isChosen, onChoose }: BarProps): JSX.Element {
  const { task } = lifetime;
  const shown = within(lifetime, { from: view.from, to: Math.min(view.to, now) });
  const label = `Slot ${task.slot}, release ${task.release}, on ${task.node}: ${task.message}`;
  return (
    <button
      class={`bar ${isCurrent ? "current" : "former"}`}
      style={positionOf(shown, view)}
      aria-label={label}
      title={label}
      aria-expanded={isChosen}
      onClick={onChoose}
    >
      {lifetime.phases
        .filter(({ from, to }) => to > shown.from && from <= shown.to)
        .map(({ phase, ...span }) => (
          <span key={phase} class={`phase ${phase}`} style={positionOf(within(span, shown), shown)}>
            {phase === "ready" && <b>release {task.release}</b>}
          </span>
        ))}
      {lifetime.to <= view.to && <span class={task.failed ? "end failed" : "end"} />}
    </button>
  );
}

const Legend = (): JSX.Element => (
  <ul class="legend">
    {phases.map((phase) => (
      <li key={phase}>
        <span class={`phase ${phase}`} /> {phase}
      </li>
    ))}
    <li class="former">
      <span class="phase ready" /> ready, another release
    </li>
    <li>
      <span class="end" /> exited
    </li>
    <li>
      <span class="end failed" /> failed
    </li>
  </ul>
);

interface Props {
  tasks: Task[];
  /** The release that the service runs or is updating to. */
  release: number;
  /** The store's clock minus `performance.now()`. */
  clockOffset: number;
  showsHour: boolean;
  /** False while polling fails, which freezes the timeline. */
  isLive: boolean;
}

export function Timeline({ tasks, release, clockOffset, showsHour, isLive }: Props): JSX.Element {
  const now = useElapsed(isLive) + clockOffset;
  const [chosenId, setChosenId] = useState<string>();
  const lifetimes = useMemo(() => tasks.map(lifetimeOf), [tasks]);
  if (lifetimes.length === 0) return <Empty>It has no tasks.</Empty>;

  const view = showsHour ? { from: now - HOUR_MS, to: now + HOUR_MS / 100 } : latestChange(lifetimes, now);
  const lanes = lanesOf(lifetimes, view);
  if (lanes.length === 0) return <Empty>No task ran in this time.</Empty>;
  const left = (at: number): { left: string } => ({ left: positionOf({ from: at, to: at }, view).left });
  // A label at the right border would be clipped.
  const ticks = ticksIn(view, 7).filter((at) => view.to - at > (view.to - view.from) * 0.04);
  const chosen = lifetimes.find(({ task }) => task.id === chosenId);
  // If the release did not change this service, its current tasks belong to an earlier release.
  const current = Math.max(...tasks.map((task) => (task.release <= release ? task.release : 0)));
  return (
    <>
      <div class="timeline">
        <div class="axis" aria-hidden="true">
          {ticks.map((at) => (
            <span key={at} class="tick" style={left(at)}>
              <time>{timeOfDay(at)}</time>
            </span>
          ))}
          {now < view.to && <span class="tick now" style={left(now)} />}
        </div>
        {lanes.map(({ slot, rows, newest }) => (
          <div key={slot} class="lane" role="group" aria-label={`Slot ${slot}`}>
            <div class="slot">
              <strong>{/^\d+$/.test(slot) ? `slot ${slot}` : slot}</strong>
              {newest.node !== slot && <small>{newest.node}</small>}
            </div>
            <div>
              {rows.map((row, index) => (
                <div key={index} class="track">
                  {row.map((lifetime) => (
                    <Bar
                      key={lifetime.task.id}
                      {...{ lifetime, view, now }}
                      isCurrent={lifetime.task.release === current}
                      isChosen={lifetime === chosen}
                      onChoose={() => setChosenId(lifetime === chosen ? undefined : lifetime.task.id)}
                    />
                  ))}
                </div>
              ))}
            </div>
          </div>
        ))}
      </div>
      <div class="row">
        <Legend />
        {now - view.to > HOUR_MS && <small class="muted">{moment(view.from)}</small>}
      </div>
      {chosen && <TaskDetails lifetime={chosen} now={now} />}
    </>
  );
}
