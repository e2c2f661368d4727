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
