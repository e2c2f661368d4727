import {
  closestPlatform,
  type HeldLayer,
  type ImageOffer,
  type ImageSummary,
  type Node,
  type NodeRequests,
  parseShippedPin,
  platformOf,
  runsNatively,
  sharedLayerCount,
} from "@baton/core";
import {
  digestsOfBase,
  EngineError,
  type EngineTools,
  filesConfig,
  type ImageKeeping,
  openEngine,
  readSavedImage,
  Spool,
} from "@baton/engine";
import {
  askNode,
  keptImagesOf,
  loadedLayersOf,
  nodes,
  noteLoaded,
  openImageStreams,
  readImageNeeds,
  RelayError,
  type Store,
} from "@baton/store";
import type { KeptImages } from "./kept-images.ts";

/** A deploy ships all its images before it submits its change, which on a slow line takes long. */
const RESERVED_MS = 60 * 60_000;

interface Source {
  node: Node;
  image: ImageSummary;
}

const isTransferError = (error: unknown): error is Error => error instanceof EngineError || error instanceof RelayError;

/** One node's part in shipping: it says what it has of an image, and gets the images that it lacks from other nodes. */
export class ShippedImages {
  readonly #store: Store;
  readonly #engine: EngineTools & ImageKeeping;
  readonly #kept: KeptImages;
  readonly #node: Node;
  readonly #copies = new Map<string, Promise<void>>();

  constructor(store: Store, engine: EngineTools & ImageKeeping, kept: KeptImages, node: Node) {
    this.#store = store;
    this.#engine = engine;
    this.#kept = kept;
    this.#node = node;
  }

  async answer({ pin, image, isAdmin, isWhole }: ImageOffer): Promise<NodeRequests["offer"]["output"]> {
    // Recorded first, so that the clean-up removes the image if no release comes to need it.
    await this.#kept.keep(pin, { until: this.#store.now() + RESERVED_MS });
    if (await this.#engine.summarizeImage(pin)) return { isPresent: true, base: [] };
    if (!image) return { isPresent: false, base: [] };
    // A token could claim any id, and so get another stack's image. It has to send the bytes.
    if (isAdmin) {
      const same = await this.#engine.summarizeImage(image.id);
      if (same && (same.fingerprint ?? image.fingerprint) === image.fingerprint) {
        await this.#engine.tagImage(same.id, pin);
        await this.#kept.noteFingerprint(pin, same.fingerprint);
        return { isPresent: true, base: [] };
      }
    }
    const base = isWhole ? [] : await this.#baseOf(image, isAdmin ? undefined : parseShippedPin(pin)!.stack);
    return { isPresent: false, base };
  }

  /** Guarantee 11: a node that lacks a shipped image needs neither the client nor a registry. */
  obtain(pin: string, platform: string | undefined): Promise<void> {
    const copy = this.#copies.get(pin) ?? this.#obtain(pin, platform).finally(() => this.#copies.delete(pin));
    this.#copies.set(pin, copy);
    return copy;
  }

  async #obtain(pin: string, platform: string | undefined): Promise<void> {
    if (await this.#engine.summarizeImage(pin)) return;
    // This puts back a tag that was removed from an image which is still here.
    await this.#kept.keep(pin);
    if (await this.#engine.summarizeImage(pin)) return;
    const failures: string[] = [];
    for await (const source of this.#sources(pin, platform)) {
      try {
        return await this.#copy(pin, source);
      } catch (error) {
        if (!isTransferError(error)) throw error;
        failures.push(`from ${source.node.name}: ${error.message.replace(/\.$/, "")}`);
        if (failures.length === 3) break;
      }
    }
    const what = parseShippedPin(pin)!.kind === "image" ? "Its image" : "A project file that it mounts";
    throw new EngineError(
      "refused",
      failures.length > 0
        ? `${what} could not be copied ${failures.join("; ")}.`
        : `${what} is on no node that answers. Bring such a node back, or deploy again, which ships it.`,
    );
  }

  /** The nodes that have the image for this one's platform. Those on which it was kept are asked first. */
  async *#sources(pin: string, platform: string | undefined): AsyncGenerator<Source> {
    const { documents } = this.#store;
    const others = (await documents.list(nodes)).filter(({ id, state }) => id !== this.#node.id && state === "ready");
    const records = await Promise.all(others.map(({ id }) => documents.get(keptImagesOf(id), pin)));
    const likely = others.filter((_, i) => records[i]);
    for (const node of new Set([...likely, ...others])) {
      const image = await askNode(this.#store, node.id, "summary", pin).catch((error: unknown) => {
        if (!isTransferError(error)) throw error;
      });
      if (!image) continue;
      // A service that names its platform has only that one, also where it is emulated.
      const fits = platform !== undefined || parseShippedPin(pin)!.kind !== "image";
      if (fits || (image.platform && closestPlatform(this.#node, [image.platform]))) yield { node, image };
    }
  }

  async #copy(pin: string, { node, image }: Source): Promise<void> {
    const { kind, stack } = parseShippedPin(pin)!;
    const base = kind === "image" ? await this.#baseOf(image, undefined) : [];
    const unwanted = digestsOfBase(base, image.layers);
    const [source, spool] = [await openImageStreams(this.#store, node, openEngine), new Spool()];
    try {
      const saved = await readSavedImage(source.saveImage(pin), spool, (digest) => unwanted.has(digest));
      const lacking = saved.layers.slice(base.length);
      const sent = lacking.map(({ read: _read, ...layer }) => layer);
      const config = kind === "image" ? saved.config : filesConfig(platformOf(this.#node.engine), sent[0]!.diffId);
      async function* bytes(): AsyncGenerator<Buffer> {
        for (const layer of lacking) yield* layer.read!();
      }
      await this.#engine.loadImage({ pin, config: config.toString("base64"), base, sent }, bytes());
      const need = (await readImageNeeds(this.#store)).find(({ pinned, path }) => pinned === pin && !path);
      const name = need?.spec.template.image ?? pin;
      if (kind === "image")
        await noteLoaded(this.#store, this.#node.id, { stack, name }, { pin, layers: [...base, ...sent] });
    } finally {
      source.close();
      await spool.close();
    }
  }

  /** The image's lowest layers that this node has. With a `stack`, only that stack's images count. */
  async #baseOf({ layers, platform }: ImageSummary, stack: string | undefined): Promise<HeldLayer[]> {
    // The containerd store does not describe a foreign image, so it could not show that a load with a base was whole.
    if (!platform || !runsNatively(this.#node, platform)) return [];
    const candidates = (await this.#store.documents.list(loadedLayersOf(this.#node.id)))
      .filter(({ pin }) => stack === undefined || parseShippedPin(pin)?.stack === stack)
      .map(({ pin, layers: held }) => ({
        pin,
        base: held.slice(
          0,
          sharedLayerCount(
            layers,
            held.map(({ diffId }) => diffId),
          ),
        ),
      }))
      .filter(({ base }) => base.length > 0)
      .toSorted((a, b) => b.base.length - a.base.length);
    for (const { pin, base } of candidates) if ((await this.#engine.summarizeImage(pin))?.platform) return base;
    if (stack !== undefined) return [];
    return this.#engine.findLayers(layers).catch((error: unknown) => {
      if (error instanceof EngineError && error.kind === "refused") return [];
      throw error;
    });
  }
}
