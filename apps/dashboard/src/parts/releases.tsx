import type { Release, Stack } from "@baton/api/client";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { RollBack } from "../actions/releases.tsx";
import { usePoll } from "../data/use-poll.ts";
import { duration, moment } from "../format.ts";
import { DifferenceList } from "./differences.tsx";
import { Loaded } from "./loaded.tsx";
import { Panel } from "./panel.tsx";
import { Badge } from "./state.tsx";

interface Props {
  stack: Stack;
  mayChange: boolean;
}

function Entry({ stack, release, mayChange }: Props & { release: Release }): JSX.Element {
  const { number, state, summary, differences, token, createdAt, endedAt, reason, notes } = release;
  const [isOpen, setOpen] = useState(number === stack.release);
  return (
    <details class="release" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <strong>Release {number}</strong>
        <Badge state={state} />
        <span class="grow muted">
          {summary}
          {token && ` by ${token}`}
        </span>
        <span class="muted">
          {moment(createdAt)}
          {endedAt && `, took ${duration(Date.parse(endedAt) - Date.parse(createdAt))}`}
        </span>
      </summary>
      {isOpen && (
        <div class="column">
          {reason && <p class="notice warn">{reason}</p>}
          {notes.map((note) => (
            <p key={note}>{note}</p>
          ))}
          <DifferenceList differences={differences} />
          {mayChange && state === "succeeded" && number !== stack.release && (
            <div>
              <RollBack stack={stack} to={number} />
            </div>
          )}
        </div>
      )}
    </details>
  );
}

export function Releases({ stack, mayChange }: Props): JSX.Element {
  const loadable = usePoll(`${stack.release} ${stack.state}`, 10_000, (client) => client.releases(stack.name));
  return (
    <Panel title="Releases">
      <Loaded loadable={loadable}>
        {(releases) =>
          releases.map((release) => (
            <Entry key={release.number} stack={stack} release={release} mayChange={mayChange} />
          ))
        }
      </Loaded>
    </Panel>
  );
}
