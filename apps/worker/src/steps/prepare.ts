import {
  anonymousVolumeName,
  containerName,
  dataSlotOf,
  fillPlaceholders,
  hasResumed,
  type Mount,
  type Task,
  type Template,
  upcomingOf,
} from "@baton/core";
import type { ImageDetails } from "@baton/engine";
import { stacks, tasksOf } from "@baton/store";
import { prepareCalls } from "../calls/before-start.ts";
import { assignAddresses } from "../containers/addresses.ts";
import { ensureNetworks, removeLateNetworks } from "../containers/create-networks.ts";
import { labelsOf } from "../containers/labels.ts";
import { ownHostEntries } from "../containers/names.ts";
import { attachmentsOf } from "../containers/networks.ts";
import { withProjectFiles } from "../containers/project-mounts.ts";
import { credentialFor } from "../containers/pulls.ts";
import type { DueTime } from "../context.ts";
import { recordIfTerminated } from "./observe.ts";
import { StaleTaskError, type TaskRun } from "./task-run.ts";

const NETWORK_POLL_MS = 100;
const FILES_POLL_MS = 200;
/** Unpausing blocks if the container was paused during Docker's own health check, so Docker must never run one. */
const neverDue = { intervalMs: 100 * 365 * 86_400_000, startIntervalMs: 100 * 365 * 86_400_000 };

/** Guarantee 5: gets the image onto the node and creates the container, which touches nothing that runs. */
export async function prepare(run: TaskRun): Promise<DueTime> {
  const { notBefore = 0 } = run.task;
  if (notBefore > run.now()) return notBefore;
  try {
    return await createContainer(run);
  } catch (error) {
    return run.failIfRefused(error, "could not be prepared").finally(() => removeIfUnwanted(run));
  }
}

/** Runs when a resync does not find the container of a prepared task. */
export async function confirmPrepared(run: TaskRun): Promise<DueTime> {
  await recordIfTerminated(run, await run.inspect());
  return undefined;
}

async function createContainer(run: TaskRun): Promise<DueTime> {
  const { store, engine, node, service } = run;
  const { template, stack } = run.task;
  const logins = (await store.documents.get(stacks, stack))?.credentials ?? {};
  const image = await run.context.pulls.ensure(template.pinnedImage ?? template.image, {
    platform: template.options.platform,
    credential: credentialFor(store, logins, template.image),
    fingerprint: await run.context.images.fingerprintOf(template.pinnedImage),
  });
  if (!image) return run.now();
  const ranges = await ensureNetworks(run);
  const calls = ranges && (await prepareCalls(run));
  if (!ranges || !calls) return run.now() + NETWORK_POLL_MS;

  const target = (run.task.standby && upcomingOf(service)) || service.target;
  const filled = fillPlaceholders(run.task, node, target.spec.labels);
  const { mounts: named, anonymousVolumes } = withNamedVolumes(run.task, filled, image.volumePaths);
  const mounts = await withProjectFiles(run, named, image.localId ?? template.pinnedImage ?? template.image);
  if (!mounts) return run.now() + FILES_POLL_MS;
  const files = await Promise.all(
    template.files.map(async (file) => [file.target, await store.vault.read(stack, file.content)] as const),
  );
  // This write also puts the position in the labels after the task's creation, which tells a stray from an orphan.
  await run.record(async (transaction, task) => ({
    anonymousVolumes,
    // An earlier try may have created the container already.
    vipBridges: task.addresses ? task.vipBridges : calls.vipBridges,
    checkIntervalMs: template.pausable ? template.healthcheck?.intervalMs || image.checkIntervalMs : undefined,
    addresses: task.addresses ?? (await assignAddresses(store, transaction, task, ranges)),
  }));

  const { task } = run;
  const containerId = await engine.createContainer({
    name: containerName(task),
    template: {
      ...filled,
      pinnedImage: image.localId ?? filled.pinnedImage,
      mounts,
      options: {
        ...filled.options,
        extraHosts: [...(filled.options.extraHosts ?? []), ...ownHostEntries(task, target)],
      },
      healthcheck: template.pausable ? { ...template.healthcheck, ...neverDue } : template.healthcheck,
    },
    labels: labelsOf(task, store.connection.seen!),
    attachments: [
      ...attachmentsOf(task, { named: !task.wiring.movesNames || isReadyOnceRunning(template, image) }),
      ...calls.attachments,
    ],
    publishOn: task.wiring.publishOn,
    client: task.run?.client,
    contents: Object.fromEntries(files),
  });
  await run.record({ state: "prepared", containerId });
  return undefined;
}

/**
 * Such a task gets its DNS names at creation. Adding them later would disconnect it just as it makes its first calls.
 */
function isReadyOnceRunning({ healthcheck, routedPorts, postStart }: Template, image: ImageDetails): boolean {
  const hasCheck = healthcheck?.test?.[0]?.startsWith("CMD") ?? image.hasCheck;
  return !hasCheck && !postStart && routedPorts.length === 0;
}

/** Guarantee 8: the engine would give each container new anonymous volumes. Named after the slot, they pass on. */
function withNamedVolumes(
  task: Task,
  template: Template,
  imagePaths: string[],
): { mounts: Mount[]; anonymousVolumes: string[] } {
  const plain = (path: string): string => path.replace(/(.)\/+$/, "$1");
  const mounted = new Set(template.mounts.map(({ target }) => plain(target)));
  const declared = imagePaths
    .filter((path) => !mounted.has(plain(path)))
    .map((target): Mount => ({ type: "volume", target, readOnly: false }));
  const anonymousVolumes: string[] = [];
  const mounts = [...template.mounts, ...declared].map((mount) => {
    if (mount.type !== "volume" || mount.source) return mount;
    const source = anonymousVolumeName(task.service, dataSlotOf(task), plain(mount.target));
    anonymousVolumes.push(source);
    return { ...mount, source };
  });
  return { mounts, anonymousVolumes };
}

/** The task may have failed or been dropped while its container was being made. */
async function removeIfUnwanted({ context, store, engine, task, service }: TaskRun): Promise<void> {
  const current = await store.documents.get(tasksOf(task.service), task.id);
  if (!hasResumed(service, store.connection.generation)) throw new StaleTaskError();
  const isUnwanted = !current || current.state === "removed" || (current.state === "pending" && current.ending);
  if (!isUnwanted) return;
  await engine.removeContainer(containerName(task));
  await removeLateNetworks(context, task.stack);
}
