// Docker's default log driver, json-file, never rotates unless it is told to. The API does not report an engine's own
// log options, but a container inherits them, so they are read from one that is created and never started.

import type { Template } from "@baton/core";
import type { ContainerRequest } from "../engine.ts";
import { isRefusal } from "../errors.ts";
import { engineInfo } from "../facts.ts";
import type { Client } from "../transport/client.ts";
import { temporaryName, removeTemporary } from "./files.ts";
import { inspectRaw } from "./inspect.ts";
import { postUnstarted } from "./post.ts";

type Logging = Template["options"]["logging"];

/** As much as Docker's `local` driver keeps. */
const rotation = { "max-size": "20m", "max-file": "5" };
/** An engine's settings change only when it restarts. */
const cacheMs = 10 * 60_000;

const cache = new WeakMap<Client, { expiresAt: number; logging: Promise<Logging> }>();

/** The settings for a container that has none. Returns nothing if the engine's own already limit the log. */
export function defaultLogging(driver: string, engineOptions: Record<string, string>): Logging {
  if (driver !== "json-file" || engineOptions["max-size"] !== undefined) return undefined;
  return { driver, options: { ...rotation, ...engineOptions } };
}

/** The default is no part of a task's template, so it changes no revision and restarts nothing. */
export async function withLogRotation(client: Client, request: ContainerRequest): Promise<ContainerRequest> {
  const { template } = request;
  if (template.options.logging) return request;
  let entry = cache.get(client);
  if (!entry || entry.expiresAt < Date.now()) {
    entry = { expiresAt: Date.now() + cacheMs, logging: askEngine(client, template) };
    cache.set(client, entry);
  }
  const logging = await entry.logging.catch(async (error: unknown) => {
    cache.delete(client);
    if (!isRefusal(error)) throw error;
    // Callers share the lookup, so the image at fault may be another task's. The real create reports this one's.
    return defaultLogging((await engineInfo(client)).LoggingDriver, {});
  });
  return { ...request, template: { ...template, options: { ...template.options, logging } } };
}

async function askEngine(client: Client, { image, pinnedImage, options }: Template): Promise<Logging> {
  const source = { image: pinnedImage ?? image, platform: options.platform };
  const id = await postUnstarted(client, temporaryName("baton-log-settings"), source);
  const container = await inspectRaw(client, id).finally(() => removeTemporary(client, id));
  const settings: { Type?: string; Config?: Record<string, string> | null } = container?.HostConfig.LogConfig ?? {};
  return defaultLogging(settings.Type ?? "json-file", settings.Config ?? {});
}
