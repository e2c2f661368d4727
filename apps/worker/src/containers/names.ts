import { mentionsHost, type ServiceTarget, shortNameOf, type Task } from "@baton/core";
import type { TaskRun } from "../steps/task-run.ts";
import { attachmentOf, networksOf } from "./networks.ts";

/** Gives or takes the service's names. The container keeps its addresses, so its open connections survive. */
export async function setNames(run: TaskRun, options: { named: boolean }): Promise<void> {
  const { task, engine } = run;
  if (!task.wiring.movesNames) return;
  for (const network of networksOf(task)) {
    if (network.kind === "edge") continue;
    const attachment = attachmentOf(task, network, options);
    attachment.address ??= await addressToKeep(run, attachment.network);
    await engine.setAttachment(run.container, attachment);
  }
}

/** For a network on which the engine chose the address. */
async function addressToKeep(run: TaskRun, name: string): Promise<string | undefined> {
  if (!(await run.engine.inspectNetwork(name))?.allowsFixedAddresses) return undefined;
  return (await run.inspect())?.attachments.find(({ network }) => network === name)?.address;
}

/**
 * A task has its names only once it is ready, yet it may need its own to get there, as Kafka does. So a lone task, or
 * one whose health check names its service, finds itself under those names. `tasks.NAME` still leads to all.
 */
export function ownHostEntries(task: Task, { spec, replicas }: ServiceTarget): string[] {
  const { networks, healthcheck } = task.template;
  const address = networks.map(({ name }) => task.addresses?.[name]).find(Boolean);
  const names = [...new Set([shortNameOf(task), task.service, ...networks.flatMap(({ aliases }) => aliases)])];
  const isAlone = spec.mode === "replicated" && replicas === 1 && !spec.autoscale;
  const checksItself = mentionsHost(
    { ...task.template, environment: {}, entrypoint: [], command: healthcheck?.test },
    names,
  );
  return task.wiring.movesNames && address && (isAlone || checksItself)
    ? names.map((name) => `${name}:${address}`)
    : [];
}
