import { Position, type Task } from "@baton/core";

/** Every container of Baton's has this label. */
export const TASK_LABEL = "baton.task";
export const SERVICE_LABEL = "baton.service";
const RECORD_LABEL = "baton.record";
const RECORD_FORMAT = 1;

/** What a container says of itself, so that it can be adopted by a store that has no record of it. */
export interface ContainerRecord {
  /** A point in the store's history at which the task existed. */
  position: Position;
  task: Task;
}

export function labelsOf(task: Task, position: Position): Record<string, string> {
  const { id, stack, service, slot, node, release, revision, job, wiring, ingress, monitorMs, createdAt } = task;
  const { addresses, anonymousVolumes, checkIntervalMs, vipBridges, run } = task;
  const [postStart, preStop] = [task.template.postStart, task.template.preStop].map((hooks) =>
    hooks?.map((hook) => ({ ...hook, environment: undefined })),
  );
  const template = { ...task.template, environment: {}, postStart, preStop };
  const kept = {
    id,
    stack,
    service,
    slot,
    node,
    release,
    revision,
    template,
    job,
    wiring,
    ingress,
    monitorMs,
    createdAt,
    addresses,
    anonymousVolumes,
    checkIntervalMs,
    vipBridges,
    run,
  };
  return {
    [TASK_LABEL]: id,
    [SERVICE_LABEL]: service,
    "baton.stack": stack,
    "baton.slot": slot,
    "baton.release": `${release}`,
    [RECORD_LABEL]: JSON.stringify({ format: RECORD_FORMAT, position, task: kept }),
  };
}

/** Nothing, for labels that this version of Baton did not write: such a container is never touched. */
export function recordOf(labels: Record<string, string>, containerId: string): ContainerRecord | undefined {
  try {
    const { format, position, task } = JSON.parse(labels[RECORD_LABEL] ?? "") as ContainerRecord & { format: number };
    if (format !== RECORD_FORMAT || task.id !== labels[TASK_LABEL]) return undefined;
    return {
      position: Position.parse(position),
      task: { ...task, containerId, desired: "running", state: "starting" },
    };
  } catch {
    return undefined;
  }
}
