import { type RegistryCredential, registryOf } from "@baton/core";
import type { Engine, ImageDetails } from "@baton/engine";
import type { Store } from "@baton/store";

/** How long a work item waits for a pull before it makes room for others. */
const TIMEOUT_MS = 500;
/** Long enough for every task that waits for a pull to learn how it ended. */
const RESULT_KEPT_MS = 1000;

type OnEnsured = (image: string, details: ImageDetails) => void;

export function credentialFor(
  store: Store,
  logins: Record<string, string>,
  image: string,
): RegistryCredential | undefined {
  const registry = registryOf(image);
  if (!Object.hasOwn(logins, registry)) return undefined;
  return JSON.parse(store.vault.unseal(logins[registry]!).toString()) as RegistryCredential;
}

/** One pull per image and node, running in the background, so that slow ones cannot fill the node's queue. */
export class Pulls {
  readonly #engine: Pick<Engine, "ensureImage">;
  readonly #onEnsured: OnEnsured;
  readonly #pulls = new Map<string, Promise<ImageDetails>>();

  constructor(engine: Pick<Engine, "ensureImage">, onEnsured: OnEnsured) {
    this.#onEnsured = onEnsured;
    this.#engine = engine;
  }

  /** Returns nothing while the pull is still going on. */
  async ensure(image: string, options: Parameters<Engine["ensureImage"]>[1]): Promise<ImageDetails | undefined> {
    const key = JSON.stringify([image, options]);
    let pull = this.#pulls.get(key);
    if (!pull) {
      pull = this.#engine.ensureImage(image, options);
      this.#pulls.set(key, pull);
      const forget = (): unknown => setTimeout(() => this.#pulls.delete(key), RESULT_KEPT_MS).unref();
      void pull
        .then(
          (details) => this.#onEnsured(image, details),
          () => {},
        )
        .finally(forget);
    }
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<undefined>((resolve) => (timer = setTimeout(() => resolve(undefined), TIMEOUT_MS)));
    return Promise.race([pull, timeout]).finally(() => clearTimeout(timer));
  }
}
