import type { Node, Service, Stack } from "@baton/api/client";
import type { JSX } from "preact";
import { linkTo } from "../data/route.ts";
import { usePoll } from "../data/use-poll.ts";
import { amount, moment, plural, releaseInForce } from "../format.ts";
import { Heading } from "../parts/heading.tsx";
import { Empty, Loaded } from "../parts/loaded.tsx";
import { Panel } from "../parts/panel.tsx";
import { ServiceTable } from "../parts/service-table.tsx";
import { Badge, HealthBadge, HealthNotice } from "../parts/state.tsx";
import { Usage } from "../parts/usage.tsx";

const NodeTable = ({ nodes }: { nodes: Node[] }): JSX.Element => (
  <table>
    <thead>
      <tr>
        <th>Node</th>
        <th>State</th>
        <th>Tasks</th>
        <th class="wide">Engine</th>
        <th class="wide">Address</th>
      </tr>
    </thead>
    <tbody>
      {nodes.map(({ id, name, state, availability, removing, tasks, engine, address }) => (
        <tr key={id}>
          <td>{name}</td>
          <td>
            <Badge state={removing ? "removing" : state} /> {availability === "drain" && <Badge state="drain" />}
          </td>
          <td>{tasks}</td>
          <td class="wide">
            Docker {engine.version}, {plural(engine.nanoCpus / 1e9, "core")}, {amount(engine.memoryBytes / 2 ** 30)} GiB
          </td>
          <td class="wide">{address}</td>
        </tr>
      ))}
    </tbody>
  </table>
);

function Nodes(): JSX.Element {
  const loadable = usePoll<Node[]>("", 2000, (client, watch) => client.nodes(watch));
  return (
    <Panel title="Nodes">
      {loadable.value?.map(
        ({ id, problem }) =>
          problem && (
            <p key={id} class="notice bad">
              {problem}
            </p>
          ),
      )}
      <Loaded loadable={loadable}>
        {(nodes) =>
          nodes.length > 0 ? (
            <NodeTable nodes={nodes} />
          ) : (
            <Empty>
              No node yet. Start Docker on this host, or add another: <code>baton node add NAME ENDPOINT</code>
            </Empty>
          )
        }
      </Loaded>
    </Panel>
  );
}

interface Props {
  stacks: Stack[];
  services: Service[];
  showsNodes: boolean;
}

export function Overview({ stacks, services, showsNodes }: Props): JSX.Element {
  const ready = services.reduce((sum, { replicas }) => sum + replicas.ready, 0);
  const isKnown = services.every(({ stale }) => !stale);
  const facts = [
    plural(stacks.length, "stack"),
    plural(services.length, "service"),
    ...(isKnown ? [plural(ready, "ready task")] : []),
  ];
  return (
    <>
      <Heading
        title="Overview"
        facts={facts.map((fact) => (
          <span key={fact}>{fact}</span>
        ))}
      />
      {stacks.length === 0 && (
        <Panel title="Stacks">
          <Empty>
            Nothing is deployed yet. Begin with: <code>baton deploy -c compose.yaml STACK</code>
          </Empty>
        </Panel>
      )}
      {stacks.map((stack) => (
        <Panel
          key={stack.name}
          title={stack.name}
          href={linkTo("stacks", stack.name)}
          tools={
            <>
              <a href={linkTo("stacks", stack.name)}>Release {releaseInForce(stack)}</a>
              {stack.expiresAt && <span class="muted">expires {moment(stack.expiresAt)}</span>}
              <HealthBadge health={stack.health} />
            </>
          }
        >
          <HealthNotice health={stack.health} />
          <ServiceTable services={services.filter((service) => service.stack === stack.name)} />
        </Panel>
      ))}
      {showsNodes && <Nodes />}
      {showsNodes && <Usage />}
    </>
  );
}
