import type { JSX } from "preact";
import { usePoll } from "../data/use-poll.ts";
import { Loaded } from "./loaded.tsx";

interface Props {
  stack: string;
  release: number;
  /** Defaults to the release that `release` replaced. */
  from?: number;
}

export function DifferenceList({ stack, release, from }: Props): JSX.Element {
  const loadable = usePoll(`${stack} ${release} ${from}`, Infinity, (client) =>
    client.differences(stack, release, { from }),
  );
  return (
    <Loaded loadable={loadable}>
      {({ from: compared, services }) => (
        <div class="differences">
          <p class="muted">
            {compared === undefined
              ? "No earlier release to compare with."
              : `${services.length > 0 ? "Compared with" : "The same as"} release ${compared}.`}
          </p>
          {services.map(({ name, change, details }) => (
            <div key={name} class={`difference ${change}`}>
              <strong>{name}</strong> {change}
              {details.map((detail) => (
                <code key={detail}>{detail.replace(" -> ", " → ")}</code>
              ))}
            </div>
          ))}
        </div>
      )}
    </Loaded>
  );
}
