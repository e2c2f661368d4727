/** A work item names what to look at, never what to do: its handler works that out from stored state. */
export type WorkItem =
  | { kind: "stack"; stack: string }
  | { kind: "service"; service: string }
  | { kind: "webhook" }
  | { kind: "volume"; operation: string }
  | { kind: "copy"; node: string; operation: string }
  | { kind: "task"; node: string; service: string; task: string }
  | { kind: "images"; node: string; stack: string; change: string }
  | { kind: "vips"; node: string }
  | { kind: "networks"; node: string; stack: string };

export const CONTROL_QUEUE = "control";
export const nodeQueue = (node: string): string => `node-${node}`;
export const queueOf = (item: WorkItem): string => ("node" in item ? nodeQueue(item.node) : CONTROL_QUEUE);

export const taskItem = ({ node, service, id }: { node: string; service: string; id: string }): WorkItem => ({
  kind: "task",
  node,
  service,
  task: id,
});

/** The fields that follow the kind in an item's key, as in `task/NODE/SERVICE/TASK`. Keys are stored. */
const keyFields: { [Item in WorkItem as Item["kind"]]: (keyof Item)[] } = {
  stack: ["stack"],
  service: ["service"],
  webhook: [],
  volume: ["operation"],
  copy: ["node", "operation"],
  task: ["node", "service", "task"],
  images: ["node", "stack", "change"],
  networks: ["node", "stack"],
  vips: ["node"],
};

export const workKey = (item: WorkItem): string =>
  [item.kind, ...keyFields[item.kind].map((field) => (item as Record<string, string>)[field])].join("/");

/** Returns nothing for a kind that only a newer Baton knows. The item stays due, for a worker that does. */
export function parseWorkKey(key: string): WorkItem | undefined {
  const [kind = "", ...values] = key.split("/");
  if (!Object.hasOwn(keyFields, kind)) return undefined;
  const fields = keyFields[kind as WorkItem["kind"]].map((field, i) => [field, values[i] ?? ""]);
  return { kind, ...Object.fromEntries(fields) } as WorkItem;
}

/** `name` labels the BullMQ item: the step that is expected, `scale` or `update`. */
export interface Wake {
  item: WorkItem;
  name?: string;
}
