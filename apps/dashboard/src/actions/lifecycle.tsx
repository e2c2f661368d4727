import type { Service } from "@baton/api/client";
import type { JSX } from "preact";
import { shortName } from "../format.ts";
import { Action } from "./action.tsx";

interface Props {
  stack: string;
  /** Those that the buttons act on: one service, or with `isStack` all. */
  services: Service[];
  isStack?: boolean;
}

const isStopped = ({ state }: Service): boolean => state === "stopped" || state === "stopping";

export function Lifecycle({ stack, services, isStack }: Props): JSX.Element | null {
  const [first] = services;
  if (!first || services.every(({ state }) => state === "removing" || state === "on-hold")) return null;
  const name = isStack ? stack : first.name;
  const service = isStack ? undefined : shortName(first);
  const running = services.filter((one) => !isStopped(one));
  return (
    <>
      {services.some(isStopped) && (
        <Action
          label="Start"
          question={`Start ${name}?`}
          verb="Start"
          tone="primary"
          submit={(client, options) => client.lifecycle(stack, "start", { service }, options)}
        >
          <p>What was stopped comes back with its counts, after the services that it depends on.</p>
        </Action>
      )}
      {running.some(({ mode }) => !mode.endsWith("job")) && (
        <Action
          label="Restart"
          question={`Restart ${name}?`}
          verb="Restart"
          submit={(client, options, form) =>
            client.lifecycle(stack, "restart", { service, spread: form.has("spread") }, options)
          }
        >
          <p>Its tasks are replaced as in an update, with no new release.</p>
          <label class="row">
            <input type="checkbox" name="spread" /> Even the tasks out over the nodes
          </label>
        </Action>
      )}
      {running.length > 0 && (
        <Action
          label="Stop"
          question={`Stop ${name}?`}
          verb="Stop"
          tone="danger"
          submit={(client, options) => client.lifecycle(stack, "stop", { service }, options)}
        >
          <p>It refuses requests until it is started or deployed. Its releases, counts and volumes are kept.</p>
        </Action>
      )}
    </>
  );
}
