import type { OwnNetwork } from "./engine-tools.ts";
import { hasStatus, ignoring } from "./errors.ts";
import { stackLabel } from "./networks/labels.ts";
import { iccOption } from "./networks/networks.ts";
import type { Client } from "./transport/client.ts";

export async function listOwnNetworks(client: Client): Promise<OwnNetwork[]> {
  const all = await client.call("list networks", (docker) => docker.listNetworks({ filters: { label: [stackLabel] } }));
  return all.map(({ Id, Name, Labels, Options }) => ({
    isolates: Options?.[iccOption] === "false",
    id: Id,
    name: Name,
    stack: Labels?.[stackLabel] ?? "",
  }));
}

export async function removePulledImage(client: Client, pinned: string, keptIds: Set<string>): Promise<boolean> {
  const image = await client
    .call(`inspect ${pinned}`, (docker) => docker.getImage(pinned).inspect())
    .catch(ignoring(404));
  if (!image) return true;
  // Baton pulls by digest, so a tag is someone else's doing. The containerd image store lists digests as tags too.
  if (image.RepoTags?.some((tag) => !tag.includes("@")) || keptIds.has(image.Id)) return false;
  const filters = { ancestor: [image.Id] };
  if ((await client.call("list containers", (docker) => docker.listContainers({ all: true, filters }))).length > 0)
    return false;
  try {
    await client.call(`remove ${pinned}`, (docker) => docker.getImage(pinned).remove({ force: false }));
    return true;
  } catch (error) {
    if (hasStatus(error, 404, 409)) return error.status === 404;
    throw error;
  }
}
