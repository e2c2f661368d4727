// Guarantee 11 on one engine. Baton tags each image, so that a new build under its name and `docker image prune` leave
// it. `docker image prune -a` spares only images that have a container, so Baton also creates a guard container.

import { digest, isShipped } from "@baton/core";
import { inspectRaw, listRaw } from "../containers/inspect.ts";
import { postUnstarted } from "../containers/post.ts";
import { removeUnpacked } from "../containers/project-files.ts";
import type { FoundImage } from "../engine.ts";
import { hasStatus, ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { detailsOf } from "./details.ts";
import { fingerprintOf, inspectImage, keptName, locateImage } from "./identity.ts";

/** On a guard. Its value is the pin. */
const guardLabel = "baton.keeps-image";

const guardName = (pinned: string): string => `baton-keeps-image-${digest(pinned)}`;

export async function findImage(client: Client, pinned: string, fingerprint?: string): Promise<FoundImage | undefined> {
  const located = await locateImage(client, pinned, fingerprint);
  return located && { fingerprint: fingerprintOf(located.image) };
}

export async function keepImage(client: Client, pinned: string, fingerprint?: string): Promise<void> {
  const image = (await locateImage(client, pinned, fingerprint))?.image;
  if (!image || image.RepoTags?.includes(keptName(pinned))) return;
  const [repo, tag] = keptName(pinned).split(":");
  await client
    .call(`tag ${pinned}`, (docker) => docker.getImage(image.Id).tag({ repo: repo!, tag }))
    .catch(ignoring(404));
}

export async function guardImage(client: Client, pinned: string, platform?: string): Promise<void> {
  if (await inspectRaw(client, guardName(pinned))) return;
  const located = await locateImage(client, pinned);
  const details = located && (await detailsOf(client, located, platform));
  if (!located || !details) return;
  // Without these mounts, the engine would make and fill a volume for each path that the image declares.
  const host = { Tmpfs: Object.fromEntries(details.volumePaths.map((path) => [path, ""])) };
  const source = { image: located.image.Id, platform };
  const labels = { [guardLabel]: pinned };
  await postUnstarted(client, guardName(pinned), source, { labels, host }).catch(ignoring(404, 409));
}

export async function unguardImage(client: Client, pinned: string): Promise<void> {
  const guard = await inspectRaw(client, guardName(pinned));
  if (guard?.Config.Labels?.[guardLabel] !== pinned) return;
  await client
    .call(`remove the container that keeps ${pinned}`, (docker) => docker.getContainer(guard.Id).remove({ v: true }))
    .catch(ignoring(404, 409));
}

export async function releaseImage(client: Client, pinned: string): Promise<boolean> {
  await unguardImage(client, pinned);
  if (isShipped(pinned)) await removeUnpacked(client, pinned);
  return removeName(client, `untag ${pinned}`, keptName(pinned));
}

export async function removePulledImage(client: Client, pinned: string, keptIds: Set<string>): Promise<boolean> {
  const image = await inspectImage(client, pinned);
  if (!image) return true;
  // Baton pulls by digest, so someone else made any tag. The containerd image store lists digests as tags too.
  if (image.RepoTags?.some((tag) => !tag.includes("@")) || keptIds.has(image.Id)) return false;
  if ((await listRaw(client, { ancestor: [image.Id] })).length > 0) return false;
  return removeName(client, `remove ${pinned}`, pinned);
}

/** Removes one name of an image, and with its last name the image. Returns false if a container needs it. */
async function removeName(client: Client, action: string, name: string): Promise<boolean> {
  try {
    await client.call(action, (docker) => docker.getImage(name).remove({ force: false }));
    return true;
  } catch (error) {
    if (hasStatus(error, 404, 409)) return error.status === 404;
    throw error;
  }
}
