import { type NodeStats, type TaskStats, describeCores, describeFreeDisk, describeMemory } from "@baton/api/client";
import type { JSX } from "preact";
import { usePoll } from "../data/use-poll.ts";
import { Empty, Loaded } from "./loaded.tsx";
import { Panel } from "./panel.tsx";

const MEASURE_EVERY_MS = 5000;

const TaskTable = ({ tasks }: { tasks: TaskStats[] }): JSX.Element => (
  <table>
    <thead>
      <tr>
        <th>Task</th>
        <th class="wide">Node</th>
        <th>CPU (cores)</th>
        <th>Memory</th>
      </tr>
    </thead>
    <tbody>
      {tasks.map(({ id, stack, service, slot, node, usage, limits }) => (
        <tr key={id}>
          <td>{`${service.slice(stack.length + 1)}.${slot}`}</td>
          <td class="wide">{node}</td>
          <td>{describeCores(usage, limits)}</td>
          <td>{describeMemory(usage, limits)}</td>
        </tr>
      ))}
    </tbody>
  </table>
);

const NodeTable = ({ nodes }: { nodes: NodeStats[] }): JSX.Element => (
  <table>
    <thead>
      <tr>
        <th>Node</th>
        <th>CPU (cores)</th>
        <th>Memory</th>
        <th>Free disk</th>
      </tr>
    </thead>
    <tbody>
      {nodes.map(({ name, usage, capacity, disk }) => (
        <tr key={name}>
          <td>{name}</td>
          <td>{describeCores(usage, capacity)}</td>
          <td>{describeMemory(usage, capacity)}</td>
          <td>{disk?.low ? <p class="notice warn">{describeFreeDisk(disk)}</p> : describeFreeDisk(disk)}</td>
        </tr>
      ))}
    </tbody>
  </table>
);

/** The tasks of a stack or a service, or with neither the nodes. */
export function Usage({ stack, service }: { stack?: string; service?: string }): JSX.Element {
  const loadable = usePoll("", MEASURE_EVERY_MS, (client) => client.stats({ stack, service }));
  return (
    <Panel title="CPU and memory">
      <Loaded loadable={loadable}>
        {({ tasks, nodes, warnings }) => (
          <>
            {warnings.map((warning) => (
              <p key={warning} class="notice warn">
                {warning}
              </p>
            ))}
            {nodes.length > 0 ? (
              <NodeTable nodes={nodes} />
            ) : tasks.length > 0 ? (
              <TaskTable tasks={tasks} />
            ) : (
              <Empty>Nothing is running.</Empty>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
