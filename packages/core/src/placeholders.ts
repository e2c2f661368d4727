import type { NodeSummary } from "./model/node.ts";
import { containerName, dataSlotOf, type Task } from "./model/task.ts";
import type { Template } from "./model/template.ts";

const placeholder = /\{\{-?\s*(?:\.([\w.]+)|index\s+\.Service\.Labels\s+"([^"]*)")\s*-?\}\}/g;

/** Fills in Swarm's `{{.Task.Slot}}` and its kin. Other text in braces is the app's own and stays as it is. */
export function placeholderFiller(
  task: Pick<Task, "id" | "stack" | "service" | "slot">,
  node: NodeSummary,
  serviceLabels: Record<string, string>,
): (text: string) => string {
  const labels = new Map(Object.entries({ "com.docker.stack.namespace": task.stack, ...serviceLabels }));
  const values = new Map([
    ["Service.ID", task.service],
    ["Service.Name", task.service],
    ["Node.ID", node.id],
    ["Node.Hostname", node.name],
    ["Node.Platform.OS", node.engine.os],
    ["Node.Platform.Architecture", node.engine.arch],
    ["Task.ID", task.id],
    ["Task.Name", containerName(task)],
    ["Task.Slot", dataSlotOf(task)],
    ...[...labels].map(([key, value]): [string, string] => [`Service.Labels.${key}`, value]),
  ]);
  return (text) =>
    text.replace(placeholder, (whole, path?: string, label?: string) =>
      path === undefined ? (labels.get(label!) ?? "") : (values.get(path) ?? whole),
    );
}

export function fillPlaceholders(
  task: Pick<Task, "id" | "stack" | "service" | "slot" | "template">,
  node: NodeSummary,
  serviceLabels: Record<string, string>,
): Template {
  const fill = placeholderFiller(task, node, serviceLabels);
  const { template } = task;
  const { hostname } = template.options;
  return {
    ...template,
    environment: Object.fromEntries(Object.entries(template.environment).map(([key, value]) => [key, fill(value)])),
    mounts: template.mounts.map((mount) =>
      mount.type !== "tmpfs" && mount.source ? { ...mount, source: fill(mount.source) } : mount,
    ),
    options: { ...template.options, hostname: hostname && fill(hostname) },
  };
}
