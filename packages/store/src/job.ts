/** A job names what to look at, never what to do: its handler works that out from stored state. */
export type Job =
  | { kind: "stack"; stack: string }
  | { kind: "service"; service: string }
  | { kind: "webhook" }
  | { kind: "task"; node: string; service: string; task: string }
  | { kind: "images"; node: string; stack: string; change: string }
  | { kind: "networks"; node: string; stack: string };

export const CONTROL_QUEUE = "control";
export const nodeQueue = (node: string): string => `node-${node}`;
export const queueOf = (job: Job): string => ("node" in job ? nodeQueue(job.node) : CONTROL_QUEUE);

export const taskJob = ({ node, service, id }: { node: string; service: string; id: string }): Job => ({
  kind: "task",
  node,
  service,
  task: id,
});

export function jobKey(job: Job): string {
  switch (job.kind) {
    case "stack":
      return `stack/${job.stack}`;
    case "service":
      return `service/${job.service}`;
    case "webhook":
      return "webhook";
    case "task":
      return `task/${job.node}/${job.service}/${job.task}`;
    case "images":
      return `images/${job.node}/${job.stack}/${job.change}`;
    case "networks":
      return `networks/${job.node}/${job.stack}`;
  }
}

/** Nothing for a job of a newer Baton, which is due again soon for a worker that knows it. */
export function parseJobKey(key: string): Job | undefined {
  const [kind, first = "", second = "", third = ""] = key.split("/");
  if (kind === "stack") return { kind, stack: first };
  if (kind === "service") return { kind, service: first };
  if (kind === "webhook") return { kind };
  if (kind === "task") return { kind, node: first, service: second, task: third };
  if (kind === "images") return { kind, node: first, stack: second, change: third };
  if (kind === "networks") return { kind, node: first, stack: second };
  return undefined;
}

/** `name` labels the BullMQ job: the step that is expected, `scale` or `update`. */
export interface Wake {
  job: Job;
  name?: string;
}
