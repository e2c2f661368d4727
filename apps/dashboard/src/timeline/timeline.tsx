import type { Task } from "@baton/api/client";
import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { moment, timeOfDay } from "../format.ts";
import { Empty } from "../parts/loaded.tsx";
import { lanesOf, latestChange, type Life, lifeOf, phases, type Span, ticksIn } from "./lanes.ts";
import { TaskDetails } from "./task-details.tsx";

const FRAME_MS = 250;
const HOUR_MS = 3_600_000;

const percent = (share: number): string => `${(share * 100).toFixed(3)}%`;
const within = (span: Span, outer: Span): Span => ({
  from: Math.max(span.from, outer.from),
  to: Math.min(span.to, outer.to),
});

function placed({ from, to }: Span, outer: Span): { left: string; width: string } {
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
  life: Life;
  view: Span;
  now: number;
  isCurrent: boolean;
  isChosen: boolean;
  onChoose: () => void;
}

function Bar({ life, view, now, isCurrent, isChosen, onChoose }: BarProps): JSX.Element {
  const { task } = life;
  const shown = within(life, { from: view.from, to: Math.min(view.to, now) });
  const label = `Slot ${task.slot}, release ${task.release}, on ${task.node}: ${task.message}`;
  return (
    <button
      class={`bar ${isCurrent ? "current" : "former"}`}
      style={placed(shown, view)}
      aria-label={label}
      title={label}
      aria-expanded={isChosen}
      onClick={onChoose}
    >
      {life.phases
        .filter(({ from, to }) => to > shown.from && from <= shown.to)
        .map(({ phase, ...span }) => (
          <span key={phase} class={`phase ${phase}`} style={placed(within(span, shown), shown)}>
            {phase === "ready" && <b>release {task.release}</b>}
          </span>
        ))}
      {life.to <= view.to && <span class={task.failed ? "end failed" : "end"} />}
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
  /** The one that the service is on, or on its way to. */
  release: number;
  /** The store's clock, less `performance.now()`. */
  clockOffset: number;
  showsHour: boolean;
  /** Time stands still while nothing is heard of the tasks. */
  isLive: boolean;
}

export function Timeline({ tasks, release, clockOffset, showsHour, isLive }: Props): JSX.Element {
  const now = useElapsed(isLive) + clockOffset;
  const [chosenId, setChosenId] = useState<string>();
  const lives = useMemo(() => tasks.map(lifeOf), [tasks]);
  if (lives.length === 0) return <Empty>It has no tasks.</Empty>;

  const view = showsHour ? { from: now - HOUR_MS, to: now + HOUR_MS / 100 } : latestChange(lives, now);
  const lanes = lanesOf(lives, view);
  if (lanes.length === 0) return <Empty>No task ran in this time.</Empty>;
  const left = (at: number): { left: string } => ({ left: placed({ from: at, to: at }, view).left });
  // A time at the very end would be cut in half.
  const ticks = ticksIn(view, 7).filter((at) => view.to - at > (view.to - view.from) * 0.04);
  const chosen = lives.find(({ task }) => task.id === chosenId);
  // A release that left this service's tasks alone has none of its own.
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
                  {row.map((life) => (
                    <Bar
                      key={life.task.id}
                      {...{ life, view, now }}
                      isCurrent={life.task.release === current}
                      isChosen={life === chosen}
                      onChoose={() => setChosenId(life === chosen ? undefined : life.task.id)}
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
      {chosen && <TaskDetails life={chosen} now={now} />}
    </>
  );
}
