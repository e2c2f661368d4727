import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { hasStatus, ignoring, refused, unreachable } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { overlayRetries } from "./attachments.ts";
import { removeTemporaries, removeUnusedFiles } from "./files.ts";
import { containerOf, inspectRaw } from "./inspect.ts";
import { filesLabel } from "./labels.ts";

const timeoutMs = 120_000;
const staleAfterMs = 500;

export async function startContainer(client: Client, id: string): Promise<void> {
  const isWorthRetrying = overlayRetries();
  for (let attempt = 1; ; attempt++) {
    const container = await inspectFresh(client, id);
    if (!container) throw refused("The container was removed before it started.");
    // The engine would run an exited container a second time.
    if (container.State.Status !== "created") return;
    try {
      await client.call("start the container", (docker) => containerOf(docker, id).start(), { timeoutMs });
      return;
    } catch (error) {
      if (hasStatus(error, 304)) return;
      if (attempt === 4 || !isWorthRetrying(error)) throw error;
    }
  }
}

/** Inspects again after a slow answer, since another worker may have run the container meanwhile. */
async function inspectFresh(client: Client, id: string): ReturnType<typeof inspectRaw> {
  for (let look = 1; ; look++) {
    const askedAt = performance.now();
    const container = await inspectRaw(client, id);
    if (look === 3 || performance.now() - askedAt < staleAfterMs) return container;
  }
}

export async function signalContainer(client: Client, id: string, signal: string): Promise<void> {
  const kill = (docker: Docker): Promise<unknown> => containerOf(docker, id).kill({ signal });
  await client.call(`send ${signal}`, kill).catch(ignoring(404, /is not running/));
}

export async function setPaused(client: Client, id: string, paused: boolean): Promise<void> {
  await client
    .call(paused ? "pause the container" : "thaw the container", (docker) =>
      paused ? containerOf(docker, id).pause() : containerOf(docker, id).unpause(),
    )
    .catch(ignoring(404, /is (not running|not paused|already paused)/));
}

export async function removeContainer(client: Client, idOrName: string): Promise<boolean> {
  const container = await inspectRaw(client, idOrName);
  if (container && (container.State.Running || !(await remove(client, container.Id)))) return false;
  // If the container is gone or was never created, there is no label to read, so assume that it had files.
  const filesOf = container ? container.Config.Labels?.[filesLabel] : idOrName;
  if (filesOf !== undefined) {
    await removeTemporaries(client, filesOf);
    await removeUnusedFiles(client);
  }
  return true;
}

/** A replacement may start as soon as this returns, so it waits for a removal that another caller has begun. */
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
