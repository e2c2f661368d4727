import { setTimeout as sleep } from "node:timers/promises";
import type { Attachment, ContainerRequest } from "../engine.ts";
import { hasStatus, ignoring, isRefusal, refused, saysThat, StatusError, unreachable } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { connect } from "./attachments.ts";
import { attachmentsOf, containerBody, manyNetworksApi } from "./body.ts";
import { temporaryName, removeTemporary, removeTemporaries, stageFiles } from "./files.ts";
import { inspectRaw } from "./inspect.ts";
import { filesLabel } from "./labels.ts";
import { withLogRotation } from "./log-rotation.ts";
import { postContainer } from "./post.ts";

/** How long a name may be taken by a container that cannot be inspected yet. */
const nameConflictTimeoutMs = 30_000;

export async function createContainer(client: Client, request: ContainerRequest): Promise<string> {
  await requireExternalVolumes(client, request);
  const { id, missing } = await createOrFind(client, await withLogRotation(client, request));
  for (const attachment of missing) await connect(client, id, attachment).catch(ignoring(/already (exists|attached)/));
  if (request.template.files.length > 0) await removeTemporaries(client, request.name);
  return id;
}

/** The engine would make an empty volume in place of a missing one. */
async function requireExternalVolumes(client: Client, { template }: ContainerRequest): Promise<void> {
  for (const mount of template.mounts) {
    if (mount.type !== "volume" || !mount.external || !mount.source) continue;
    const name = mount.source;
    const found = await client
      .call(`inspect the volume ${name}`, (docker) => docker.getVolume(encodeURIComponent(name)).inspect())
      .catch(ignoring(404));
    if (!found) {
      throw refused(`The external volume ${name} does not exist. Create it with \`docker volume create ${name}\`.`);
    }
  }
}

/** `missing` are the networks that it has yet to join. */
async function createOrFind(client: Client, request: ContainerRequest): Promise<{ id: string; missing: Attachment[] }> {
  const { name, labels } = request;
  const attachments = attachmentsOf(request);
  for (const giveUpAt = Date.now() + nameConflictTimeoutMs; Date.now() < giveUpAt; await sleep(50)) {
    try {
      const id = await create(client, request);
      return { id, missing: (await client.api()) >= manyNetworksApi ? [] : attachments.slice(1) };
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      // Look after any error: a caller that created it first also removes this caller's temporary container.
      const found = await inspectRaw(client, name);
      if (!found) {
        if (hasStatus(error, 409) && /name .* is already in use/.test(error.reason)) continue;
        if (!saysThat(error, /No such image/i)) throw error;
        throw refused(`The image ${request.template.image} is not on this engine. Build or push it, and deploy again.`);
      }
      if (Object.keys(labels).some((label) => found.Config.Labels?.[label] === undefined)) {
        throw refused(`A container named ${name} exists that Baton did not make. Rename or remove it.`);
      }
      const joined = found.NetworkSettings.Networks ?? {};
      const missing = attachments.filter(({ network }) => !Object.hasOwn(joined, network));
      return { id: found.Id, missing: found.State.Status === "created" ? missing : [] };
    }
  }
  throw unreachable(`Docker is still busy with an earlier container named ${name}. Check the engine's log.`);
}

async function create(client: Client, request: ContainerRequest): Promise<string> {
  const { name, template } = request;
  const { platform } = template.options;
  if (template.files.length === 0) return postContainer(client, name, platform, (api) => containerBody(request, api));
  const temporary = temporaryName(name);
  try {
    const extra = { mounts: await stageFiles(client, request, temporary), labels: { [filesLabel]: name } };
    return await postContainer(client, name, platform, (api) => containerBody(request, api, extra));
  } catch (error) {
    if (isRefusal(error)) await removeTemporary(client, temporary);
    throw error;
  }
}
