// Docker's default log driver, json-file, never rotates unless it is told to. The API does not report an engine's own
// log options, but a container inherits them, so they are read from one that is created and never started.

import type { Template } from "@baton/core";
import { type ContainerRequest, EngineError } from "../engine.ts";
import { engineInfo } from "../facts.ts";
import type { Client } from "../transport/client.ts";
import { carrierName, removeCarrier } from "./files.ts";
import { inspectRaw } from "./inspect.ts";
import { carrierLabel } from "./labels.ts";
import { postContainer } from "./post.ts";

type Logging = Template["options"]["logging"];

/** As much as Docker's `local` driver keeps. */
const rotation = { "max-size": "20m", "max-file": "5" };
/** An engine's settings change only when it restarts. */
const cacheMs = 10 * 60_000;

const cache = new WeakMap<Client, { expiresAt: number; logging: Promise<Logging> }>();

/** What a container with no logging settings is given, on an engine with these. Nothing, if the engine's will do. */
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
    if (!(error instanceof EngineError && error.kind === "refused")) throw error;
    // The image may be missing, and it may be another caller's. Creating the real container reports its own faults.
    return defaultLogging((await engineInfo(client)).LoggingDriver, {});
  });
  return { ...request, template: { ...template, options: { ...template.options, logging } } };
}

async function askEngine(client: Client, { image, pinnedImage, options }: Template): Promise<Logging> {
  // With a carrier's label, one that is abandoned is cleared away.
  const name = carrierName("baton-log-settings");
  const id = await postContainer(client, name, options.platform, () => ({
    Image: pinnedImage ?? image,
    Entrypoint: ["never-started"],
    Labels: { [carrierLabel]: name },
    HostConfig: { NetworkMode: "none" },
  }));
  try {
    const settings: { Type?: string; Config?: Record<string, string> | null } | undefined = (
      await inspectRaw(client, id)
    )?.HostConfig.LogConfig;
    return defaultLogging(settings?.Type ?? "json-file", settings?.Config ?? {});
  } finally {
    await removeCarrier(client, id);
  }
}
