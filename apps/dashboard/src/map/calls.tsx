import type { StackCalls } from "@baton/api/client";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { linkTo } from "../data/route.ts";
import { usePoll } from "../data/use-poll.ts";
import { duration } from "../format.ts";
import { Empty, Loaded } from "../parts/loaded.tsx";
import { Choice, Panel } from "../parts/panel.tsx";
import { Drawing } from "./drawing.tsx";
import { type Arrow, graphOf, rateOf } from "./graph.ts";

const spans: [number, string][] = [
  [1, "1 min"],
  [5, "5 min"],
  [60, "1 h"],
];

const CallTable = ({ arrows }: { arrows: Arrow[] }): JSX.Element => (
  <table class="calls">
    <thead>
      <tr>
        <th>From</th>
        <th>To</th>
        <th>Rate</th>
        <th>Errors</th>
        <th>p95</th>
      </tr>
    </thead>
    <tbody>
      {arrows.map(({ from, to, figures }) => (
        <tr key={`${from.id}>${to.id}`}>
          <td>{from.label}</td>
          <td>
            {to.label} {to.note && <small class="muted">({to.note})</small>}
          </td>
          <td>{rateOf(figures)}</td>
          <td>{figures.errors}</td>
          <td>{figures.latencyMs ? duration(figures.latencyMs.p95) : "none"}</td>
        </tr>
      ))}
    </tbody>
  </table>
);

function CallMap({ calls }: { calls: StackCalls }): JSX.Element {
  const { arrows, drawn, apart } = graphOf(calls);
  const isCut = drawn.arrows.length < arrows.length;
  return (
    <>
      {arrows.length > 0 ? <Drawing drawn={drawn} /> : <Empty>No call passed an edge in this time.</Empty>}
      {apart.length > 0 && (
        <ul class="apart row" aria-label="Services with no arrow">
          {apart.map(({ id, label, kind, note }) => (
            <li key={id} class={kind}>
              <a href={linkTo("services", id)}>{label}</a>
              <small>{note ?? (isCut ? "see the table" : "no calls")}</small>
            </li>
          ))}
        </ul>
      )}
      {arrows.length > 0 && (
        <details>
          <summary class="muted">
            {isCut && `The map has the busiest ${drawn.arrows.length} of ${arrows.length} arrows. `}
            Each arrow has its rate, p95 latency and errors. Show as a table
          </summary>
          <CallTable arrows={arrows} />
        </details>
      )}
    </>
  );
}

export function Calls({ stack }: { stack: string }): JSX.Element {
  const [minutes, setMinutes] = useState(5);
  const calls = usePoll(`${stack} ${minutes}`, 5000, (client) => client.calls(stack, { minutes }));
  return (
    <Panel title="Calls" tools={<Choice label="Time shown" options={spans} value={minutes} onChoose={setMinutes} />}>
      <Loaded loadable={calls}>{(value) => <CallMap calls={value} />}</Loaded>
    </Panel>
  );
}
