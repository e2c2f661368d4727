/** A work item names what to look at, never what to do: its handler works that out from stored state. */
export type WorkItem =
  | { kind: "stack"; stack: string }
  | { kind: "service"; service: string }
  | { kind: "webhook" }
  | { kind: "task"; node: string; service: string; task: string }
  | { kind: "images"; node: string; stack: string; change: string }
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

export function workKey(item: WorkItem): string {
  switch (item.kind) {
    case "stack":
      return `stack/${item.stack}`;
    case "service":
      return `service/${item.service}`;
    case "webhook":
      return "webhook";
    case "task":
      return `task/${item.node}/${item.service}/${item.task}`;
    case "images":
      return `images/${item.node}/${item.stack}/${item.change}`;
    case "networks":
      return `networks/${item.node}/${item.stack}`;
  }
}

/** Nothing for a work item of a newer Baton, which is due again soon for a worker that knows it. */
export function parseWorkKey(key: string): WorkItem | undefined {
  const [kind, first = "", second = "", third = ""] = key.split("/");
  if (kind === "stack") return { kind, stack: first };
  if (kind === "service") return { kind, service: first };
  if (kind === "webhook") return { kind };
  if (kind === "task") return { kind, node: first, service: second, task: third };
  if (kind === "images") return { kind, node: first, stack: second, change: third };
  if (kind === "networks") return { kind, node: first, stack: second };
  return undefined;
}

/** `name` labels the BullMQ item: the step that is expected, `scale` or `update`. */
export interface Wake {
  item: WorkItem;
  name?: string;
}
