// Project files reach a node as an image, and a container mounts them from a volume.
import { randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { digest, FILES_ROOT, parseShippedPin, SINGLE_FILE } from "@baton/core";
import type { FillRequest, VolumeLocation } from "../engine.ts";
import { ignoring, refused, unreachable } from "../errors.ts";
import { readTar, type TarEntry, writeTar } from "../images/archive.ts";
import type { Client } from "../transport/client.ts";
import { removeTemporary, removeUnusedFiles } from "./files.ts";
import { inspectRaw, listRaw } from "./inspect.ts";
import { filesLabel, temporaryLabel } from "./labels.ts";
import { postUnstarted } from "./post.ts";

const timeoutMs = 10 * 60_000;
const holderLabel = "baton.keeps-files";
/** On the container through which a volume is filled. Its value is the volume. */
const fillerLabel = "baton.fills";
const fillPoint = ".baton-fill";
/** The bits of a Go file mode that mark a folder, a link, a device, a pipe or a socket. */
const notRegular = 0x8f280000;

const holderName = (pin: string): string => `baton-keeps-files-${digest(pin)}`;

/**
 * The engine copies an image's folder into a new volume as it creates a container. So a container that is never started
 * makes the volume, and its existence shows that the copy is whole.
 */
export async function unpackFiles(client: Client, pin: string): Promise<VolumeLocation> {
  const name = holderName(pin);
  const mount = { Type: "volume", Target: `/${FILES_ROOT}`, VolumeOptions: { Labels: { [filesLabel]: name } } };
  for (const giveUpAt = Date.now() + timeoutMs; Date.now() < giveUpAt;) {
    const holder = await inspectRaw(client, name);
    const volume = holder?.Mounts[0];
    if (holder && volume) {
      if (parseShippedPin(pin)?.kind === "file") await requireRegularFile(client, holder.Id);
      return { name: volume.Name!, path: volume.Source };
    }
    const options = { labels: { [holderLabel]: pin }, host: { Mounts: [mount] } };
    const id = await postUnstarted(client, name, { image: pin }, options).catch(ignoring(409));
    // Another task is unpacking it.
    if (!id) await sleep(100);
  }
  throw unreachable("Docker is still unpacking the project's files. Check the engine's log.");
}

/** The host resolves the source of a bind, so a link there could lead to any of its files. */
async function requireRegularFile(client: Client, id: string): Promise<void> {
  const path = `/${FILES_ROOT}/${SINGLE_FILE}`;
  const answer = await client.call("inspect a project file", (docker) => docker.getContainer(id).infoArchive({ path }));
  const stat = String((answer as IncomingMessage).resume().headers["x-docker-container-path-stat"]);
  const { mode } = JSON.parse(Buffer.from(stat, "base64").toString()) as { mode: number };
  if (mode & notRegular) throw refused("What was shipped as a file is not a regular file. Deploy again.");
}

export async function removeUnpacked(client: Client, pin: string): Promise<void> {
  const holder = await inspectRaw(client, holderName(pin));
  if (holder?.Config.Labels?.[holderLabel] === pin) await removeTemporary(client, holder.Id);
  await removeUnusedFiles(client);
}

export async function locateVolume(client: Client, name: string): Promise<VolumeLocation | undefined> {
  const volume = await client
    .call(`inspect the volume ${name}`, (docker) => docker.getVolume(encodeURIComponent(name)).inspect())
    .catch(ignoring(404));
  return volume && { name, path: volume.Mountpoint };
}

const archiveOf = (client: Client, id: string, path: string): Promise<AsyncIterable<Buffer>> =>
  client.call(`read ${path}`, (docker) => docker.getContainer(id).getArchive({ path })) as Promise<
    AsyncIterable<Buffer>
  >;

/** The rows of /etc/passwd or /etc/group, if the image has that file. */
async function accountsOf(client: Client, id: string, path: string): Promise<string[][]> {
  const archive = await archiveOf(client, id, path).catch(ignoring(404));
  if (!archive) return [];
  for await (const { header, content } of readTar(archive)) {
    if (header.size! < 2 ** 20) return (await text(content)).split("\n").map((line) => line.split(":"));
    break;
  }
  return [];
}

/** The ids as which a container runs. Docker itself refuses to start one whose user is unknown. */
async function ownerOf(client: Client, id: string, given?: string): Promise<{ uid: number; gid: number }> {
  const [user = "", group = ""] = (given || (await inspectRaw(client, id))?.Config.User || "0:0").split(":");
  const find = async (path: string, name: string): Promise<string[] | undefined> =>
    (await accountsOf(client, id, path)).find((row) => row[0] === name || row[2] === name);
  const account = await find("/etc/passwd", user);
  const gid = group ? ((await find("/etc/group", group))?.[2] ?? group) : account?.[3];
  return { uid: Number(account?.[2] ?? user) || 0, gid: Number(gid) || 0 };
}

/** The containers through which a volume, or any, is being filled. Nothing can be written through one that is removed. */
export async function listFillers(client: Client, volume?: string): Promise<string[]> {
  const label = [temporaryLabel, volume === undefined ? fillerLabel : `${fillerLabel}=${volume}`];
  const found = await listRaw(client, { label });
  return found.filter(({ Names, Labels }) => Names[0] === `/${Labels[temporaryLabel]}`).map(({ Id }) => Id);
}

/** Copies shipped files into a volume, over what is there, and gives them to the user that the service runs as. */
export async function fillVolume(client: Client, request: FillRequest): Promise<void> {
  const { pin, volume, image, platform, user } = request;
  const name = `baton-fills-${randomBytes(6).toString("hex")}`;
  const mount = { Type: "volume", Source: volume, Target: `/${fillPoint}`, VolumeOptions: { NoCopy: true } };
  const isFile = parseShippedPin(pin)?.kind === "file";
  try {
    const from = await postUnstarted(client, `${name}-from`, { image: pin });
    const labels = { [temporaryLabel]: `${name}-to`, [fillerLabel]: volume };
    const to = await postUnstarted(client, `${name}-to`, { image, platform }, { labels, host: { Mounts: [mount] } });
    // The fence: a later filling removes this container, or else has taken over before the confirmation.
    const earlier = (await listFillers(client, volume)).filter((id) => id !== to);
    await request.confirm();
    await Promise.all(earlier.map((id) => removeTemporary(client, id)));
    const owner = await ownerOf(client, to, user);
    async function* entries(): AsyncGenerator<TarEntry> {
      for await (const { header, content } of readTar(await archiveOf(client, from, `/${FILES_ROOT}`))) {
        const { type, mode, mtime, size, linkname } = header;
        if (isFile && type !== "file" && type !== "directory") throw refused("What was shipped as a file is not one.");
        const path = fillPoint + header.name.slice(FILES_ROOT.length);
        yield { header: { name: path, type, mode, mtime, size, linkname, ...owner }, content };
      }
    }
    const archive = Readable.from(writeTar(entries()), { objectMode: false });
    await client.call(
      `fill the volume ${volume}`,
      (docker) => docker.getContainer(to).putArchive(archive, { path: "/" }),
      { timeoutMs },
    );
  } finally {
    await Promise.all([removeTemporary(client, `${name}-from`), removeTemporary(client, `${name}-to`)]);
  }
}
