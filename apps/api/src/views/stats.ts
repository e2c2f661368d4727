// Nothing is collected in the background: each request has the nodes measure the containers that it is about.
import { type ContainerUsage, type DiskReading, hasReached, type Node, type Task } from "@baton/core";
import { disks, nodes, RelayError, type Store, tasksOf } from "@baton/store";
import { firstAnswer } from "../first-answer.ts";
import type { NodeStats, Stats, TaskStats } from "../schemas/stats.ts";
import { byName, naturally, timeOf } from "./basics.ts";

/** With the 5 s in which a worker must take the call, this stays within what a client waits for. */
const MEASURE_TIMEOUT_MS = 9000;

type Usage = NonNullable<TaskStats["usage"]>;

const sumOf = (parts: ContainerUsage[]): Usage => ({
  cores: Number(parts.reduce((sum, { cores }) => sum + cores, 0).toFixed(3)),
  memoryBytes: parts.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0),
});

const hasContainer = (task: Task): boolean =>
  task.containerId !== undefined && hasReached(task, "running") && task.state !== "removed" && !task.ending;

function viewNode({ name, engine }: Node, measured?: ContainerUsage[], disk?: DiskReading): NodeStats {
  return {
    name,
    usage: measured && sumOf(measured),
    capacity: { cores: engine.nanoCpus / 1e9, memoryBytes: engine.memoryBytes },
    disk: disk && {
      totalBytes: disk.totalBytes,
      freeBytes: disk.freeBytes,
      low: disk.isLow,
      measuredAt: timeOf(disk.at),
    },
  };
}

export async function viewStats(
  store: Store,
  services: { name: string }[],
  { withNodes }: { withNodes: boolean },
): Promise<Stats> {
  const [all, readings, ...lists] = await Promise.all([
    store.documents.list(nodes),
    store.documents.listVersioned(disks),
    ...services.map(({ name }) => store.documents.list(tasksOf(name))),
  ]);
  const tasks = lists.flat().filter(hasContainer);
  const asked = all.filter(({ id }) => withNodes || tasks.some(({ node }) => node === id)).toSorted(byName);

  const warnings: string[] = [];
  const measure = async ({ id, name, state }: Node): Promise<ContainerUsage[] | undefined> => {
    const containers = withNodes ? null : tasks.flatMap((task) => (task.node === id ? task.containerId! : []));
    const answer =
      state === "ready"
        ? await firstAnswer(store.relay.call(id, "usage", containers), MEASURE_TIMEOUT_MS)
        : new RelayError(`it is ${state}`);
    if (!(answer instanceof RelayError)) return answer;
    warnings.push(`The node ${name} gave no figures: ${answer.message.replace(/\.$/, "")}.`);
    return undefined;
  };
  const answers = await Promise.all(asked.map(measure));
  const byContainer = new Map(answers.flatMap((answer) => answer ?? []).map((one) => [one.container, sumOf([one])]));

  const names = new Map(all.map(({ id, name }) => [id, name]));
  const viewTask = ({ id, stack, service, slot, node, containerId, template: { limits } }: Task): TaskStats => ({
    id,
    stack,
    service,
    slot: names.get(slot) ?? slot,
    node: names.get(node) ?? node,
    usage: byContainer.get(containerId!),
    limits: { cores: (limits.nanoCpus ?? 0) / 1e9 || undefined, memoryBytes: limits.memoryBytes || undefined },
  });
  return {
    tasks: tasks.map(viewTask).toSorted((a, b) => naturally(a.service, b.service) || naturally(a.slot, b.slot)),
    nodes: withNodes ? asked.map((node, i) => viewNode(node, answers[i], readings.documents.get(node.id))) : [],
    warnings: warnings.toSorted(),
  };
}
