import { imagesToGuard, isRegistryPin, isShipped } from "@baton/core";
import { EngineError, type ImageKeeping } from "@baton/engine";
import {
  imageFingerprints,
  type KeptImage,
  keptImagesOf,
  loadedLayersOf,
  readImageNeeds,
  type Store,
} from "@baton/store";

/** How long an image that a deploy looked up is kept without a release. */
const RESERVED_MS = 10 * 60_000;

/** One image that the engine refuses must not leave the others unprotected. The first refusal is thrown at the end. */
async function forEach<Item>(items: Iterable<Item>, work: (item: Item) => Promise<void>): Promise<void> {
  let refusal: EngineError | undefined;
  for (const item of items) {
    await work(item).catch((error: unknown) => {
      if (!(error instanceof EngineError && error.kind === "refused")) throw error;
      refusal ??= error;
    });
  }
  if (refusal) throw refusal;
}

/** Guarantee 11 on one node. Each tag and guard is recorded before it is made, and only recorded ones are removed. */
export class KeptImages {
  readonly #store: Store;
  readonly #engine: ImageKeeping;
  readonly #node: string;
  #guarding: Promise<unknown> = Promise.resolve();

  constructor(store: Store, engine: ImageKeeping, node: string) {
    this.#store = store;
    this.#engine = engine;
    this.#node = node;
  }

  async fingerprintOf(pinned: string | undefined): Promise<string | undefined> {
    return pinned === undefined ? undefined : (await this.#store.documents.get(imageFingerprints, pinned))?.fingerprint;
  }

  /** For an image that is on the node. */
  async keep(pinned: string, record: KeptImage = {}): Promise<void> {
    await this.#record(pinned, record);
    await this.#engine.keepImage(pinned, await this.fingerprintOf(pinned));
  }

  /** For a local image that an undecided change may come to need. */
  async reserve(pinned: string, fingerprint: string | undefined): Promise<void> {
    await this.noteFingerprint(pinned, fingerprint);
    await this.keep(pinned, { until: this.#store.now() + RESERVED_MS });
  }

  /** Covers releases that an earlier Baton stored, and puts back the tags and guards that someone removed. */
  async keepAll(): Promise<void> {
    const needs = await readImageNeeds(this.#store);
    const expected = new Set(
      needs.filter(({ spec }) => spec.imageNodes?.includes(this.#node)).map(({ pinned }) => pinned),
    );
    await forEach(new Set(needs.map(({ pinned }) => pinned)), async (pinned) => {
      const known = await this.fingerprintOf(pinned);
      // A search by fingerprint inspects every image, so it is made only where the image should be.
      const found = await this.#engine.findImage(pinned, expected.has(pinned) ? known : undefined);
      if (!found) return;
      if (known === undefined && !isRegistryPin(pinned)) await this.noteFingerprint(pinned, found.fingerprint);
      await this.keep(pinned);
    });
    await this.guard({ verifies: true });
  }

  /** Makes and removes guards as the releases ask. It trusts the records unless it `verifies`. */
  guard({ verifies = false }: { verifies?: boolean } = {}): Promise<void> {
    const pass = this.#guarding.then(() => this.#reconcileGuards(verifies));
    this.#guarding = pass.catch(() => {});
    return pass;
  }

  /** For an image that no kept release and no task needs. */
  async release(pinned: string): Promise<void> {
    const { documents } = this.#store;
    const { until = 0 } = (await documents.get(keptImagesOf(this.#node), pinned)) ?? {};
    if (until > this.#store.now() || !(await this.#engine.releaseImage(pinned))) return;
    const loaded = isShipped(pinned) ? (await documents.listVersioned(loadedLayersOf(this.#node))).documents : [];
    await documents.transact((transaction) => {
      transaction.delete(keptImagesOf(this.#node), pinned);
      for (const [name, { pin }] of loaded) if (pin === pinned) transaction.delete(loadedLayersOf(this.#node), name);
    });
  }

  async forgetFingerprints(wanted: Set<string>): Promise<void> {
    const { documents } = this.#store;
    for (const pinned of (await documents.ids(imageFingerprints)).filter((one) => !wanted.has(one))) {
      await documents.transact(async (transaction) => {
        const known = await transaction.get(imageFingerprints, pinned);
        if (known && known.seenAt + RESERVED_MS < this.#store.now()) transaction.delete(imageFingerprints, pinned);
      });
    }
  }

  async #reconcileGuards(verifies: boolean): Promise<void> {
    const { documents: records } = await this.#store.documents.listVersioned(keptImagesOf(this.#node));
    if (records.size === 0) return;
    const needs = await readImageNeeds(this.#store);
    const wanted = imagesToGuard(needs);
    await forEach(records, async ([pinned, { guarded = false, until }]) => {
      // Once a release has a shipped image, that release decides how long it stays.
      if (until && isShipped(pinned) && needs.some((one) => one.pinned === pinned))
        await this.#record(pinned, { until: undefined });
      const need = wanted.get(pinned);
      if (guarded === (need !== undefined) && !verifies) return;
      if (need) {
        await this.#record(pinned, { guarded: true });
        await this.#engine.guardImage(pinned, need.path ? undefined : need.spec.template.options.platform);
      } else {
        await this.#engine.unguardImage(pinned);
        await this.#record(pinned, { guarded: undefined });
      }
    });
  }

  async #record(pinned: string, changes: KeptImage): Promise<void> {
    await this.#store.documents.transact(async (transaction) => {
      const record = await transaction.get(keptImagesOf(this.#node), pinned);
      transaction.replace(keptImagesOf(this.#node), pinned, record, { ...record, ...changes });
    });
  }

  async noteFingerprint(pinned: string, fingerprint: string | undefined): Promise<void> {
    if (fingerprint === undefined) return;
    await this.#store.documents.transact((transaction) =>
      transaction.put(imageFingerprints, pinned, { fingerprint, seenAt: this.#store.now() }),
    );
  }
}
