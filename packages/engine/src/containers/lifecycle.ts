import { setTimeout as sleep } from "node:timers/promises";
import { hasStatus, refused, saysThat, unreachable } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { removeCarriers, removeUnusedFiles } from "./files.ts";
import { wasOverlayDropped } from "./attachments.ts";
import { containerOf, inspectRaw } from "./inspect.ts";
import { filesLabel } from "./labels.ts";

const timeoutMs = 120_000;
const staleAfterMs = 500;

export async function startContainer(client: Client, id: string): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    const container = await inspectLately(client, id);
    if (!container) throw refused("The container was removed before it started.");
    // The engine would run an exited container a second time.
    if (container.State.Status !== "created") return;
    try {
      await client.call("start the container", (docker) => containerOf(docker, id).start(), { timeoutMs });
      return;
    } catch (error) {
      if (hasStatus(error, 304)) return;
      if (attempt === 3 || !wasOverlayDropped(error)) throw error;
    }
  }
}

/** The engine has no conditional start. While an answer was held up, another worker may have run the container. */
async function inspectLately(client: Client, id: string): ReturnType<typeof inspectRaw> {
  for (let look = 1; ; look++) {
    const askedAt = performance.now();
    const container = await inspectRaw(client, id);
    if (look === 3 || performance.now() - askedAt < staleAfterMs) return container;
  }
}

export async function signalContainer(client: Client, id: string, signal: string): Promise<void> {
  const unlessSettled = (error: unknown): void => {
    if (!hasStatus(error, 404) && !saysThat(error, /is not running/)) throw error;
  };
  await client.call(`send ${signal}`, (docker) => containerOf(docker, id).kill({ signal })).catch(unlessSettled);
}

export async function setPaused(client: Client, id: string, paused: boolean): Promise<void> {
  await client
    .call(paused ? "pause the container" : "thaw the container", (docker) =>
      paused ? containerOf(docker, id).pause() : containerOf(docker, id).unpause(),
    )
    .catch((error: unknown) => {
      if (!hasStatus(error, 404) && !saysThat(error, /is (not running|not paused|already paused)/)) throw error;
    });
}

export async function removeContainer(client: Client, idOrName: string): Promise<boolean> {
  const container = await inspectRaw(client, idOrName);
  if (container && (container.State.Running || !(await remove(client, container.Id)))) return false;
  // Of a container that is gone, or was never finished, nothing says whether it had files.
  const filesOf = container ? container.Config.Labels?.[filesLabel] : idOrName;
  if (filesOf !== undefined) {
    await removeCarriers(client, filesOf);
    await removeUnusedFiles(client);
  }
  return true;
}

/** Removal is the fence before a replacement starts, so another caller's is waited for. */
async function remove(client: Client, id: string): Promise<boolean> {
  for (const giveUpAt = Date.now() + timeoutMs; Date.now() < giveUpAt; await sleep(50)) {
    try {
      await client.call("remove the container", (docker) => containerOf(docker, id).remove(), { timeoutMs });
      return true;
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
      if (!/already in progress/.test(error.reason)) return error.status === 404;
    }
  }
  throw unreachable(`Docker at ${client.endpoint} is still removing a container. Check the engine's log.`);
}
