// Baton's own containers run the host's programs, from its /usr. So no image has to be pulled or built for each
// architecture, and no process of Baton's needs a privilege beyond its access to Docker.
import { buffer } from "node:stream/consumers";
import { Template } from "@baton/core";
import { Readable } from "node:stream";
import { pack } from "tar-stream";
import { createContainer } from "../containers/create.ts";
import { containerOf, inspectContainer } from "../containers/inspect.ts";
import type { Attachment, ContainerDetails } from "../engine.ts";
import { hasStatus, ignoring, refused, saysThat, unreachable } from "../errors.ts";
import { Client } from "../transport/client.ts";

/** On each of them: `holder`, `gateway` or `router`. */
export const roleLabel = "baton.vip";
const repo = "zz-baton.invalid/system";
export const systemImage = `${repo}:1`;

export async function ensureSystemImage(client: Client): Promise<void> {
  const find = (): Promise<unknown> =>
    client.call("inspect an image", (docker) => docker.getImage(systemImage).inspect()).catch(ignoring(404));
  if (await find()) return;
  const archive = pack();
  for (const name of ["bin", "sbin", "lib", "lib64"]) archive.entry({ name, type: "symlink", linkname: `usr/${name}` });
  archive.finalize();
  const bytes = await buffer(archive);
  await client
    .call("create Baton's own image", async (docker) =>
      buffer(await docker.importImage(Readable.from([bytes]), { repo, tag: "1" })),
    )
    .catch(async (error: unknown) => {
      // Of two imports at once, the containerd store refuses one.
      if (!(await find())) throw error;
    });
}

export interface SystemContainer {
  name: string;
  labels: Record<string, string>;
  script: string;
  attachments: Attachment[];
  options: Template["options"];
  sidecarOf?: string;
}

/** Another worker was at the same engine. That is worth another try, and says nothing about the host. */
export const removedMeanwhile = (name: string): Error => unreachable(`The container ${name} was removed meanwhile.`);

/** Creates it unless it exists, and starts it unless it runs. */
export async function runSystemContainer(client: Client, wanted: SystemContainer): Promise<ContainerDetails> {
  const { name, labels, script, attachments, options, sidecarOf } = wanted;
  await ensureSystemImage(client);
  const template = Template.parse({
    image: systemImage,
    entrypoint: ["/usr/bin/bash", "-c", script],
    environment: { PATH: "/usr/sbin:/usr/bin" },
    stopSignal: "SIGKILL",
    mounts: [
      { type: "bind", source: "/usr", target: "/usr", readOnly: true },
      // On most systems, `iptables` is a link into this folder.
      { type: "bind", source: "/etc/alternatives", target: "/etc/alternatives", readOnly: true, createHostPath: true },
    ],
    options: { capDrop: ["ALL"], securityOpt: ["no-new-privileges", "label=disable"], ...options },
  });
  const id = await createContainer(client, { name, labels, template, attachments, contents: {}, sidecarOf });
  await client
    .call(`start ${name}`, (docker) => containerOf(docker, id).start(), { timeoutMs: 60_000 })
    .catch((error: unknown) => {
      const isGone = hasStatus(error, 409) || saysThat(error, /No such container/);
      if (isGone) throw removedMeanwhile(name);
      if (!hasStatus(error, 304)) throw error;
    });
  const container = await inspectContainer(client, id);
  if (!container) throw removedMeanwhile(name);
  if (container?.status === "running") return container;
  throw refused(`The container ${name} does not stay running. See: docker logs ${name}`);
}

export async function removeSystemContainer(client: Client, idOrName: string): Promise<void> {
  await client
    .call("remove a container of Baton's own", (docker) => containerOf(docker, idOrName).remove({ force: true }))
    .catch(ignoring(404, 409));
}
