import { randomUUID } from "node:crypto";
import { isProjectMount, isSame, type Mount, parseShippedPin, type ProjectMount, SINGLE_FILE } from "@baton/core";
import { EngineError, type VolumeLocation } from "@baton/engine";
import { type FilledVolume, filledVolumesOf } from "@baton/store";
import type { TaskRun } from "../steps/task-run.ts";

const FILL_LEASE_MS = 15_000;

class TakenOverError extends Error {}

/** Turns the mounts of project files into plain ones. Returns nothing while some of the files are still on their way. */
export async function withProjectFiles(run: TaskRun, mounts: Mount[], image: string): Promise<Mount[] | undefined> {
  const plain: Mount[] = [];
  for (const [index, mount] of mounts.entries()) {
    if (!isProjectMount(mount)) {
      plain.push(mount);
      continue;
    }
    const volume = mount.type === "bind" ? await contentOf(run, mount) : await dataOf(run, mount, image);
    if (!volume) return undefined;
    const { target, readOnly } = mount;
    const whole = { type: "volume", source: volume.name, noCopy: true } as const;
    if (parseShippedPin(mount.project.pin)!.kind === "folder") {
      plain.push({ ...whole, target, readOnly, subpath: mount.type === "volume" ? mount.subpath : undefined });
    } else {
      plain.push({ type: "bind", source: `${volume.path}/${SINGLE_FILE}`, target, readOnly });
      // This keeps the volume in use, and so safe from `docker volume prune`.
      plain.push({ ...whole, target: `/.baton-project/${index}`, readOnly: true });
    }
  }
  return plain;
}

async function contentOf({ context, engine }: TaskRun, { project }: ProjectMount): Promise<VolumeLocation | undefined> {
  return (await context.pulls.ensure(project.pin, {})) && engine.unpackFiles(project.pin);
}

/** Guarantee 8: the volume is filled only while it is certain that no task has written to it. */
async function dataOf(run: TaskRun, mount: ProjectMount, image: string): Promise<VolumeLocation | undefined> {
  const { store, engine, task } = run;
  const [name, { pin }] = [mount.source!, mount.project];
  const [records, id] = [filledVolumesOf(task.stack), `${name} ${task.node}`];
  const writes = task.template.mounts.some((one) => one.type === "volume" && one.source === name && !one.readOnly);
  const { generation } = store.connection;

  const record = await store.documents.get(records, id);
  const existing = await engine.locateVolume(name);
  // After lost writes, a record may be older than what has happened to the volume.
  const state = record?.generation === generation ? record.state : "written";
  if (state === "filling" && record!.until! > run.now()) return undefined;
  if (existing && (state === "written" || (state === "readable" && !writes))) return existing;
  if (!(await run.context.pulls.ensure(pin, {}))) return undefined;

  const attempt = randomUUID();
  const lease = (): FilledVolume => ({ pin, generation, attempt, state: "filling", until: run.now() + FILL_LEASE_MS });
  const replace = (isExpected: (current?: FilledVolume) => boolean, value: FilledVolume): Promise<boolean> =>
    store.documents.transact(async (transaction) => {
      if (!isExpected(await transaction.get(records, id)) || store.connection.generation !== generation) return false;
      transaction.put(records, id, value);
      return true;
    });
  if (!(await replace((current) => isSame(current, record), lease()))) return undefined;
  let writing = Promise.resolve(true);
  /** False once another worker has taken over. */
  const note = (value: FilledVolume): Promise<boolean> =>
    (writing = writing.catch(() => {}).then(() => replace((current) => current?.attempt === attempt, value)));
  const confirm = async (): Promise<void> => {
    if (!(await note(lease()))) throw new TakenOverError();
  };
  const renewal = setInterval(() => void note(lease()).catch(() => {}), FILL_LEASE_MS / 3);
  try {
    const { platform, user } = task.template.options;
    await engine
      .fillVolume({ pin, volume: name, image, platform, user, confirm })
      .finally(() => clearInterval(renewal));
  } catch (error) {
    if (error instanceof TakenOverError) return undefined;
    // An engine that did not answer may still be copying, so then the lease is left to run out.
    const isRefusal = error instanceof EngineError && error.kind === "refused";
    if (isRefusal && !(await note({ ...lease(), until: 0 }))) return undefined;
    throw error;
  }
  return (await note({ pin, generation, attempt, state: writes ? "written" : "readable" }))
    ? engine.locateVolume(name)
    : undefined;
}
