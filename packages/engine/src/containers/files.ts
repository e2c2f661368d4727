// Secrets and configs live in a volume of the container's own, from which each is bound read-only to
// its target. Copying them into the container would fail on a read-only root, hide them under a tmpfs,
// and leave them behind in a user's volume. The API writes to a volume only through a container, so
// a temporary container, which never starts, has the volume until the real one is created.

import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import type { ContainerRequest } from "../engine.ts";
import { ignoring, refused } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { listRaw } from "./inspect.ts";
import { temporaryLabel, filesLabel } from "./labels.ts";
import { postUnstarted } from "./post.ts";

const mountPoint = "/.baton";
/** Creating a container never takes this long, so an older temporary one was left by a worker that died. */
const abandonedAfterMs = 10 * 60_000;

function archiveOf({ template, contents }: ContainerRequest): Promise<Buffer> {
  const archive = pack();
  archive.entry({ name: "files", type: "directory", mode: 0o700 });
  for (const [index, { target, uid, gid, mode }] of template.files.entries()) {
    const content = contents[target];
    if (!content) throw refused(`The content of ${target} is missing. Deploy the stack again.`);
    archive.entry({ name: `files/${index}`, uid, gid, mode }, content);
  }
  archive.finalize();
  return buffer(archive);
}

/** Each try fills a new volume, so that none rewrites files that a running container reads. Returns the mounts. */
export async function stageFiles(client: Client, request: ContainerRequest, temporary: string): Promise<object[]> {
  const { name, template } = request;
  const archive = await archiveOf(request);
  const VolumeOptions = { NoCopy: true, Labels: { [filesLabel]: name } };
  const { platform, userns } = template.options;
  const host = { UsernsMode: userns, Mounts: [{ Type: "volume", Target: mountPoint, VolumeOptions }] };
  const source = { image: template.pinnedImage ?? template.image, platform };
  const id = await postUnstarted(client, temporary, source, { labels: { [temporaryLabel]: name }, host });
  const action = `write the secrets and configs of ${name}`;
  const { Mounts } = await client.call(action, (docker) => docker.getContainer(id).inspect());
  await client.call(action, (docker) => docker.getContainer(id).putArchive(archive, { path: mountPoint }));
  const volume = Mounts.find(({ Destination }) => Destination === mountPoint);
  if (!volume) throw refused(`Docker could not ${action}: it made no volume for them. Check its volume driver.`);
  return [
    // This one keeps the volume in use, and so safe from `docker volume prune`.
    { Type: "volume", Source: volume.Name, Target: mountPoint, ReadOnly: true, VolumeOptions },
    ...template.files.map(({ target }, index) => ({
      Type: "bind",
      Source: `${volume.Source}/files/${index}`,
      Target: target,
      ReadOnly: true,
    })),
  ];
}

export const temporaryName = (name: string): string => `${name}.files-${randomBytes(4).toString("hex")}`;

/** Its volume goes too, unless the real container uses it. */
export async function removeTemporary(client: Client, temporary: string): Promise<void> {
  await client
    .call("remove a temporary container", (docker) => docker.getContainer(temporary).remove({ v: true }))
    .catch(ignoring(404, 409));
}

/** Removes the temporary containers that were made for `name`, and any that were abandoned. */
export async function removeTemporaries(client: Client, name: string): Promise<void> {
  for (const { Id, Labels, Created } of await listRaw(client, { label: [temporaryLabel] })) {
    if (Labels[temporaryLabel] === name || Date.now() - Created * 1000 > abandonedAfterMs)
      await removeTemporary(client, Id);
  }
}

/** A container uses such a volume from its creation on, so an unused one is a leftover. */
export async function removeUnusedFiles(client: Client): Promise<void> {
  const { Volumes } = await client.call("list volumes", (docker) =>
    docker.listVolumes({ filters: { label: [filesLabel], dangling: ["true"] } }),
  );
  for (const { Name } of Volumes ?? []) {
    await client
      .call("remove a container's secrets and configs", (docker) => docker.getVolume(Name).remove())
      .catch(ignoring(404, 409));
  }
}
