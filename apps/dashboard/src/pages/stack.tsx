import type { Service, Stack } from "@baton/api/client";
import type { JSX } from "preact";
import { Lifecycle } from "../actions/lifecycle.tsx";
import { AbortOrRollBack } from "../actions/releases.tsx";
import { moment, releaseInForce } from "../format.ts";
import { Calls } from "../map/calls.tsx";
import { Heading } from "../parts/heading.tsx";
import { Panel } from "../parts/panel.tsx";
import { Releases } from "../parts/releases.tsx";
import { ServiceTable } from "../parts/service-table.tsx";
import { HealthBadge, HealthNotice } from "../parts/state.tsx";
import { Usage } from "../parts/usage.tsx";

interface Props {
  stack: Stack;
  services: Service[];
  mayChange: boolean;
}

export const StackPage = ({ stack, services, mayChange }: Props): JSX.Element => (
  <>
    <Heading
      title={stack.name}
      badge={<HealthBadge health={stack.health} />}
      facts={
        <>
          <span>Release {releaseInForce(stack)}</span>
          {stack.expiresAt && <span>expires {moment(stack.expiresAt)}</span>}
        </>
      }
    >
      {mayChange && <Lifecycle stack={stack.name} services={services} isStack />}
      {mayChange && <AbortOrRollBack stack={stack} />}
    </Heading>
    <HealthNotice health={stack.health} />
    <Panel title="Services">
      <ServiceTable services={services} />
    </Panel>
    <Usage stack={stack.name} />
    <Calls stack={stack.name} />
    <Releases stack={stack} mayChange={mayChange} />
  </>
);
