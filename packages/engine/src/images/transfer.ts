// Getting images into and out of one engine with no registry.
import { Readable } from "node:stream";
import { duration, type ImageLoad, type ImageSummary, type Layer, sharedLayerCount } from "@baton/core";
import type Docker from "dockerode";
import { ignoring, refused, statusError, unreachable } from "../errors.ts";
import { engineInfo } from "../facts.ts";
import { getStream, jsonLines } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { connectionError } from "../transport/dialer.ts";
import { loadableArchive, readSavedImage, Spool } from "./archive.ts";
import { inspectImage, summaryOf } from "./identity.ts";
import { parseReference } from "./reference.ts";

const transferTimeoutMs = 12 * 3_600_000;
/** How long an engine may take or give no byte in the middle of an archive. */
const stallMs = 120_000;
/** It is also silent while it unpacks an archive, or in the classic store writes one. */
const workMs = 30 * 60_000;

export async function summarizeImage(client: Client, image: string): Promise<ImageSummary | undefined> {
  const found = parseReference(image) && (await inspectImage(client, image));
  return found && summaryOf(found);
}

/** Aborts its signal once the engine has been waited for too long. */
class Watchdog {
  readonly #abort = new AbortController();
  readonly signal = this.#abort.signal;
  #timer: NodeJS.Timeout | undefined;

  wait(ms: number, endpoint: string): void {
    this.rest();
    const message = `Docker at ${endpoint} was silent for ${duration(ms)}. Check the engine and its host.`;
    this.#timer = setTimeout(() => this.#abort.abort(unreachable(message)), ms);
  }

  rest(): void {
    clearTimeout(this.#timer);
  }

  end(): void {
    this.rest();
    this.#abort.abort();
  }
}

export async function loadImage(client: Client, load: ImageLoad, bytes: AsyncIterable<Uint8Array>): Promise<void> {
  const action = "load the image";
  const watchdog = new Watchdog();
  let sourceError: unknown;
  async function* archive(): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of loadableArchive(load, bytes)) {
        watchdog.wait(stallMs, client.endpoint);
        yield chunk;
        watchdog.rest();
      }
      watchdog.wait(workMs, client.endpoint);
    } catch (error) {
      throw (sourceError = error);
    }
  }
  const body = Readable.from(archive(), { objectMode: false });
  const follow = async (docker: Docker): Promise<string | undefined> => {
    const answer = await docker.loadImage(body, { quiet: true });
    for await (const { error, stream = "" } of jsonLines<{ error?: string; stream?: string }>(answer)) {
      // The containerd store reports a failed unpack as ordinary output, and keeps the image.
      if (error || stream.startsWith("Error unpacking"))
        return error ?? stream.replace(/^Error unpacking image \S+: /, "");
    }
    return undefined;
  };
  let failure = await client
    .call(action, follow, { timeoutMs: transferTimeoutMs, signal: watchdog.signal })
    .catch((error: unknown) => Promise.reject(sourceError ?? watchdog.signal.reason ?? error))
    .finally(() => {
      body.destroy();
      watchdog.end();
    });
  if (sourceError) throw sourceError as Error;
  if (!failure) {
    const loaded = await summarizeImage(client, load.pin);
    if (loaded && (loaded.platform || load.base.length === 0)) return;
    failure = "a layer that it had is gone";
  }
  await client.call(action, (docker) => docker.getImage(load.pin).remove()).catch(ignoring(404, 409, 500));
  throw statusError(500, failure, action);
}

export async function* saveImage(client: Client, image: string): AsyncGenerator<Buffer> {
  if (!parseReference(image)) throw refused(`${image} is not an image reference.`);
  const watchdog = new Watchdog();
  const options = { timeoutMs: workMs, signal: watchdog.signal };
  try {
    const archive = await client.call("save the image", (docker) => getStream(docker, `/images/${image}/get`), options);
    watchdog.wait(workMs, client.endpoint);
    for await (const chunk of archive) {
      watchdog.rest();
      yield chunk as Buffer;
      watchdog.wait(stallMs, client.endpoint);
    }
  } catch (error) {
    throw watchdog.signal.reason ?? connectionError(error, client.endpoint);
  } finally {
    watchdog.end();
  }
}

export async function tagImage(client: Client, id: string, pin: string): Promise<void> {
  const [repo, tag] = pin.split(":");
  await client.call(`tag ${pin}`, (docker) => docker.getImage(id).tag({ repo: repo!, tag }));
}

/** Inspects every image, and in the containerd store reads one whole, since only its archive names its blobs. */
export async function findLayers(client: Client, diffIds: string[]): Promise<Layer[]> {
  let best = { id: "", count: 0 };
  for (const { Id } of await client.call("list images", (docker) => docker.listImages())) {
    const count = sharedLayerCount(diffIds, (await summarizeImage(client, Id))?.layers ?? []);
    if (count > best.count) best = { id: Id, count };
  }
  const shared = diffIds.slice(0, best.count);
  const isContainerd = best.count > 0 && JSON.stringify((await engineInfo(client)).DriverStatus).includes("containerd");
  if (!isContainerd) return shared.map((diffId) => ({ diffId, digest: diffId, size: 0, isGzip: false }));
  const spool = new Spool();
  const isLarge = (_digest: string, size: number): boolean => size > 2 ** 20;
  const { layers } = await readSavedImage(saveImage(client, best.id), spool, isLarge).finally(() => spool.close());
  const count = sharedLayerCount(
    shared,
    layers.map(({ diffId }) => diffId),
  );
  return layers.slice(0, count).map(({ read: _read, ...layer }) => layer);
}
