import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Line } from "../data/log-window.ts";
import { useLogs } from "../data/use-logs.ts";
import { timeOfDay } from "../format.ts";
import { Empty } from "./loaded.tsx";
import { Panel } from "./panel.tsx";

const NEAR_END_PX = 24;

const isLine = ({ kind }: Line): boolean => kind === "line";

const drawLine = (line: Line): JSX.Element => (
  <div key={line.number} class={line.kind}>
    <time>{timeOfDay(line.at)}</time>
    <b title={line.node}>{line.kind === "line" ? line.slot : line.node}</b>
    <span>{line.text}</span>
  </div>
);

export function Logs({ service }: { service: string }): JSX.Element {
  const [filter, setFilter] = useState("");
  const [isPaused, setPaused] = useState(false);
  const { value, failure } = useLogs(service, isPaused);
  // A gap is shown whatever the filter, since a missing line might have matched.
  const matching = useMemo(
    () =>
      value?.lines.filter(({ kind, text }) => kind === "gap" || text.toLowerCase().includes(filter.toLowerCase())) ??
      [],
    [value, filter],
  );
  const rows = useMemo(() => matching.map(drawLine), [matching]);
  const box = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [rows]);
  const tools = (
    <>
      <input
        type="search"
        aria-label="Filter the logs"
        placeholder="Filter"
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      <button onClick={() => setPaused(!isPaused)}>{isPaused ? "Follow" : "Pause"}</button>
    </>
  );
  return (
    <Panel title="Logs" tools={tools}>
      {failure && failure.kind !== "outage" && <p class="notice bad">{failure.detail}</p>}
      {value?.isCut && (
        <p class="notice warn">
          Earlier lines are not shown here. Read them with: <code>baton logs {service}</code>
        </p>
      )}
      {!matching.some(isLine) && <Empty>{value?.lines.some(isLine) ? "No line matches." : "No lines yet."}</Empty>}
      {rows.length > 0 && (
        <div
          class="logs"
          role="log"
          aria-live="off"
          aria-label="Log lines"
          tabIndex={0}
          ref={box}
          onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
            isAtEnd.current = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
          }}
        >
          {rows}
        </div>
      )}
    </Panel>
  );
}
