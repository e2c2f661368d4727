// Removing volumes. `VolumeRemoval` says why a removal is announced, and what a guard is for.
import { randomBytes } from "node:crypto";
import type { VolumeRemoval } from "@baton/core";
import type Docker from "dockerode";
import { listRaw } from "../containers/inspect.ts";
import { postUnstarted } from "../containers/post.ts";
import { ignoring, isRefusal, refused, saysThat } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { ensureSystemImage, removeSystemContainer, systemImage } from "../vips/system-container.ts";

/** A notice is an empty volume, and its guard is a container of the same name. On both, this label names the volume. */
const removalLabel = "baton.removing";
const NOTICE_PREFIX = "baton-removing.";
/** The engine deletes the files before it answers. */
const REMOVE_TIMEOUT_MS = 10 * 60_000;

export async function listRawVolumes(client: Client, label?: string): Promise<Docker.VolumeInspectInfo[]> {
  const options = label === undefined ? {} : { filters: { label: [label] } };
  return (await client.call("list volumes", (docker) => docker.listVolumes(options))).Volumes ?? [];
}

export async function createRawVolume(client: Client, Name: string, Labels: Record<string, string>): Promise<void> {
  await client.call(`create the volume ${Name}`, (docker) => docker.createVolume({ Name, Labels }));
}

export async function removeRawVolume(client: Client, name: string): Promise<void> {
  const remove = (docker: Docker): Promise<unknown> => docker.getVolume(encodeURIComponent(name)).remove();
  await client.call(`remove the volume ${name}`, remove, { timeoutMs: REMOVE_TIMEOUT_MS }).catch(ignoring(404));
}

export const isNotice = ({ Name, Labels }: Docker.VolumeInspectInfo): boolean =>
  Labels?.[removalLabel] !== undefined && Name.startsWith(NOTICE_PREFIX);

/** Protects these volumes from the removals that are announced. One that is gone already is made anew, with `Labels`. */
export async function guardVolumes(client: Client, names: string[], Labels?: Record<string, string>): Promise<void> {
  if (names.length === 0) return;
  for (const notice of (await listRawVolumes(client, removalLabel)).filter(isNotice)) {
    const Source = notice.Labels[removalLabel]!;
    if (!names.includes(Source)) continue;
    const mount = { Type: "volume", Source, Target: "/guarded", VolumeOptions: { NoCopy: true, Labels } };
    const options = { labels: { [removalLabel]: Source }, host: { Mounts: [mount] } };
    await ensureSystemImage(client);
    await postUnstarted(client, notice.Name, { image: systemImage }, options).catch(ignoring(409));
  }
}

export async function announceRemoval(client: Client, name: string): Promise<VolumeRemoval> {
  // Listed first, so that they cannot include this removal's own guard.
  const guards = (await listRaw(client, { label: [`${removalLabel}=${name}`] }))
    .filter(({ Names }) => Names[0]?.startsWith(`/${NOTICE_PREFIX}`))
    .map(({ Id }) => Id);
  const notice = NOTICE_PREFIX + randomBytes(8).toString("hex");
  await createRawVolume(client, notice, { [removalLabel]: name }).catch((error: unknown) => {
    if (!saysThat(error, /no space left/)) throw error;
    throw refused(
      `its disk is too full for a safe removal. Free some space, or first run there: docker volume rm ${name}`,
    );
  });
  return { notice, guards };
}

export async function withdrawRemoval(client: Client, { notice }: VolumeRemoval): Promise<void> {
  await removeRawVolume(client, notice);
  await removeSystemContainer(client, notice);
}

/** If the engine does not answer, the removal may still be on its way, so its notice stays. */
export async function removeVolume(client: Client, name: string, removal?: VolumeRemoval): Promise<void> {
  if (!removal) return removeRawVolume(client, name);
  for (const guard of removal.guards) await removeSystemContainer(client, guard);
  await removeRawVolume(client, name).catch(async (error: unknown) => {
    if (!isRefusal(error)) throw error;
    // The volume stays, so it gets back the guards that other removals call for before it loses this one's.
    await guardVolumes(client, [name]);
    await withdrawRemoval(client, removal);
    throw error;
  });
  await withdrawRemoval(client, removal);
}
