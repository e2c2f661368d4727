import type { JSX } from "preact";
import { usePoll } from "../data/use-poll.ts";
import { Loaded } from "./loaded.tsx";

interface Props {
  stack: string;
  release: number;
  /** Unset is the release that it replaced. */
  from?: number;
}

export function DifferenceList({ stack, release, from }: Props): JSX.Element {
  const reading = usePoll(`${stack} ${release} ${from}`, Infinity, (client) =>
    client.differences(stack, release, { from }),
  );
  return (
    <Loaded reading={reading}>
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
