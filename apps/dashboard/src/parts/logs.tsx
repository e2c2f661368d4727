import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Line, useLogs } from "../data/use-logs.ts";
import { plainText, timeOfDay } from "../format.ts";
import { Empty } from "./loaded.tsx";
import { Panel } from "./panel.tsx";

const NEAR_END_PX = 24;

const drawLine = (line: Line): JSX.Element => (
  <div key={line.number} class={line.kind}>
    <time>{timeOfDay(line.at)}</time>
    <b title={line.node}>{line.kind === "line" ? line.slot : line.node}</b>
    <span>{plainText(line.text)}</span>
  </div>
);

export function Logs({ service }: { service: string }): JSX.Element {
  const [filter, setFilter] = useState("");
  const [isPaused, setPaused] = useState(false);
  const { value: lines = [], failure } = useLogs(service, isPaused);
  const rows = useMemo(
    () => lines.filter(({ text }) => text.toLowerCase().includes(filter.toLowerCase())).map(drawLine),
    [lines, filter],
  );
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
      {rows.length === 0 ? (
        <Empty>{lines.length > 0 ? "No line matches." : "No lines yet."}</Empty>
      ) : (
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
