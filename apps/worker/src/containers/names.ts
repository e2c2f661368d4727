import { mentionsHost, type ServiceTarget, shortNameOf, type Task } from "@baton/core";
import { eventsOf } from "@baton/store";
import type { TaskRun } from "../steps/task-run.ts";
import { attachmentOf, networksOf } from "./networks.ts";

/** Adds or removes the service's DNS names. The container keeps its addresses, so its open connections survive. */
export async function setNames(run: TaskRun, options: { named: boolean }): Promise<void> {
  const { task, engine } = run;
  if (!task.wiring.movesNames) return;
  for (const network of networksOf(task)) {
    if (network.kind === "edge") continue;
    const attachment = attachmentOf(task, network, options);
    const before = attachment.address ? undefined : await addressOn(run, attachment.network);
    await engine.setAttachment(run.container, attachment);
    if (before) await reportNewAddress(run, attachment.network, before);
  }
}

const addressOn = async (run: TaskRun, name: string): Promise<string | undefined> =>
  (await run.inspect())?.attachments.find(({ network }) => network === name)?.address;

/** Most engines take no chosen address on a network whose subnet they picked themselves. */
async function reportNewAddress(run: TaskRun, network: string, before: string): Promise<void> {
  const after = await addressOn(run, network);
  if (!after || after === before) return;
  const { service, slot, stack } = run.task;
  await run.record({ attached: { ...run.task.attached, [network]: after } });
  const message = `${service}.${slot} moved from ${before} to ${after} on ${network}, which cut its connections there. Docker keeps the address only on a network that was created with --subnet.`;
  await run.store.documents.transact((transaction) =>
    transaction.append(eventsOf(stack), run.event("service", message)),
  );
}

/**
 * A task has its names only once it is ready, yet it may need its own to get there, as Kafka does. So a lone task, or
 * one whose health check names its service, finds itself under those names. `tasks.NAME` still leads to all.
 */
export function ownHostEntries(task: Task, { spec, replicas }: Pick<ServiceTarget, "spec" | "replicas">): string[] {
  const { networks, healthcheck } = task.template;
  const address = networks.map(({ name }) => task.addresses?.[name]).find(Boolean);
  const names = [...new Set([shortNameOf(task), task.service, ...networks.flatMap(({ aliases }) => aliases)])];
  const isAlone = spec.mode === "replicated" && replicas === 1 && !spec.autoscale;
  const checksItself = mentionsHost(
    { ...task.template, environment: {}, entrypoint: [], command: healthcheck?.test },
    names,
  );
  return (task.wiring.movesNames || task.vipBridges) && address && (isAlone || checksItself)
    ? names.map((name) => `${name}:${address}`)
    : [];
}
