import type { Service, Stack } from "@baton/api/client";
import type { JSX } from "preact";
import { AbortOrRollBack } from "../actions/releases.tsx";
import { Calls } from "../map/calls.tsx";
import { Heading } from "../parts/heading.tsx";
import { Panel } from "../parts/panel.tsx";
import { Releases } from "../parts/releases.tsx";
import { ServiceTable } from "../parts/service-table.tsx";
import { Badge } from "../parts/state.tsx";

interface Props {
  stack: Stack;
  services: Service[];
  mayChange: boolean;
}

export const StackPage = ({ stack, services, mayChange }: Props): JSX.Element => (
  <>
    <Heading title={stack.name} badge={<Badge state={stack.state} />} facts={`Release ${stack.release}`}>
      {mayChange && <AbortOrRollBack stack={stack} />}
    </Heading>
    <Panel title="Services">
      <ServiceTable services={services} />
    </Panel>
    <Calls stack={stack.name} />
    <Releases stack={stack} mayChange={mayChange} />
  </>
);
