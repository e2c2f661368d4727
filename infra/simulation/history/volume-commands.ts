import { beginOperation, canCancel, chooseVolume, isUnderWay, type VolumeOperation } from "@baton/core";
import { type Store, submitVolumeOperation, updateVolumeOperation, volumeOperations } from "@baton/store";
import { ProblemError } from "../../../apps/api/src/http/problem.ts";
import { readVolumeFacts } from "../../../apps/api/src/volumes/facts.ts";
import { Transfer } from "../../../apps/api/src/volumes/transfer.ts";
import type { Checker } from "../checker/checker.ts";
import { shippedIn } from "../machine/copier.ts";
import type { Process } from "../process.ts";

/** `baton volume`, from where the API's routes have checked the token. Each command picks one of the listed volumes. */
export class VolumeCommands {
  readonly #api: Process;
  readonly #checker: Checker;
  /** The last that succeeded. */
  #backup: Uint8Array | undefined;

  constructor(api: Process, checker: Checker) {
    this.#api = api;
    this.#checker = checker;
  }

  async move(store: Store): Promise<void> {
    const operation = await this.#begin(store, "move");
    if (operation) await submitVolumeOperation(store, operation);
  }

  async backUp(store: Store): Promise<void> {
    const { world, copies } = this.#checker;
    const operation = await this.#begin(store, "backup");
    if (!operation) return;
    const { volume, node } = operation;
    const machine = world.machines.find((one) => this.#checker.records.nodeOf(one)?.id === node);
    const acknowledged = machine?.volumes.byName.get(volume)?.folder.content?.dataset.acknowledged ?? 0;
    const [backup] = await this.#transfer(store, operation, []);
    if (!backup) return;
    copies.backedUp(volume, shippedIn(world, backup)[0], acknowledged);
    this.#backup = backup;
  }

  async restore(store: Store): Promise<void> {
    if (!this.#backup) await this.backUp(store);
    const operation = this.#backup && (await this.#begin(store, "restore"));
    if (operation) await this.#transfer(store, operation, [this.#backup!]);
  }

  async cancel(store: Store): Promise<void> {
    const found = (await store.documents.list(volumeOperations)).find(isUnderWay);
    if (found) await updateVolumeOperation(store, found.id, (now) => canCancel(now) && { failure: "it was cancelled" });
  }

  async #begin(store: Store, kind: VolumeOperation["kind"]): Promise<VolumeOperation | undefined> {
    const { random } = this.#api.world;
    const facts = await readVolumeFacts(store);
    const listed = random.pick(facts.volumes.filter(({ state }) => state === "in-use" || state === "unused"));
    if (!listed) return undefined;
    const volume = chooseVolume(facts.volumes, listed.name, listed.node);
    return beginOperation(facts, random.hex(6), volume, { kind, live: false });
  }

  /** Returns what the client has received, or nothing if it went away. One in ten does. */
  async #transfer(store: Store, operation: VolumeOperation, upload: Uint8Array[]): Promise<Uint8Array[]> {
    const { random } = this.#api.world;
    const received: Uint8Array[] = [];
    const lifetime = new AbortController();
    if (random.chance(0.1)) this.#api.after(random.span(50, 5000), () => lifetime.abort());
    const client: ConstructorParameters<typeof Transfer>[2] = {
      send: () => {},
      sendBytes: async (bytes) => void received.push(bytes),
      flush: async () => {},
      nextJson: async () => ({}),
      nextBytes: async () => Buffer.from(upload.shift() ?? []),
    };
    try {
      await new Transfer(store, operation, client, lifetime.signal).run();
      return received;
    } catch (error) {
      if (lifetime.signal.aborted || error instanceof ProblemError) return [];
      throw error;
    }
  }
}
