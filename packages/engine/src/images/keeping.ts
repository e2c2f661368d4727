// Guarantee 11 on one engine. A tag of Baton's own keeps an image when its other name moves to a new build, and through
// `docker image prune`. Only a container keeps it through `docker image prune -a`: a guard is one that never starts.

import { digest } from "@baton/core";
import { inspectRaw } from "../containers/inspect.ts";
import { postContainer } from "../containers/post.ts";
import type { FoundImage } from "../engine.ts";
import { hasStatus, ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { detailsOf } from "./details.ts";
import { fingerprintOf, keptName, keptRepository, keptTag, locateImage } from "./identity.ts";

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
  await client
    .call(`tag ${pinned}`, (docker) => docker.getImage(image.Id).tag({ repo: keptRepository, tag: keptTag(pinned) }))
    .catch(ignoring(404));
}

export async function guardImage(client: Client, pinned: string, platform?: string): Promise<void> {
  if (await inspectRaw(client, guardName(pinned))) return;
  const located = await locateImage(client, pinned);
  const details = located && (await detailsOf(client, located, platform));
  if (!located || !details) return;
  await postContainer(client, guardName(pinned), platform, () => ({
    Image: located.image.Id,
    Entrypoint: ["never-started"],
    Labels: { [guardLabel]: pinned },
    // The engine would make and fill a volume for each path that the image declares.
    HostConfig: { NetworkMode: "none", Tmpfs: Object.fromEntries(details.volumePaths.map((path) => [path, ""])) },
  })).catch(ignoring(404, 409));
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
  try {
    await client.call(`untag ${pinned}`, (docker) => docker.getImage(keptName(pinned)).remove({ force: false }));
    return true;
  } catch (error) {
    if (hasStatus(error, 404, 409)) return error.status === 404;
    throw error;
  }
}
