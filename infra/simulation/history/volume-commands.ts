import {
  beginOperation,
  canCancel,
  chooseForRemoval,
  chooseVolume,
  describeFailure,
  isUnderWay,
  RefusedError,
  type VolumeOperation,
  type VolumeRequest,
} from "@baton/core";
import {
  readVolumeOperation,
  type Store,
  submitVolumeOperation,
  updateNode,
  updateVolumeOperation,
  volumeOperations,
} from "@baton/store";
import { ProblemError } from "../../../apps/api/src/http/problem.ts";
import { nodeNamed, readVolumeFacts, viewVolume } from "../../../apps/api/src/volumes/facts.ts";
import { removeVolume } from "../../../apps/api/src/volumes/removal.ts";
import { Transfer } from "../../../apps/api/src/volumes/transfer.ts";
import { moveEachOff } from "../../../apps/cli/src/volumes/move-off.ts";
import type { Checker } from "../checker/checker.ts";
import { shippedIn } from "../machine/copier.ts";
import type { Process } from "../process.ts";

const POLL_MS = 200;
const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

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
    const operation = await this.#begin(store, { kind: "move" });
    if (operation) await submitVolumeOperation(store, operation);
  }

  async backUp(store: Store, live = false): Promise<void> {
    const { world, copies } = this.#checker;
    const operation = await this.#begin(store, { kind: "backup", live });
    if (!operation) return;
    if (live) copies.liveBackups.add(operation.id);
    const { volume, node } = operation;
    const machine = world.machines.find((one) => this.#checker.records.nodeOf(one)?.id === node);
    const acknowledged = machine?.volumes.byName.get(volume)?.folder.content?.dataset.acknowledged ?? 0;
    const [backup] = await this.#transfer(store, operation, []);
    if (!backup) return;
    copies.backedUp(operation, shippedIn(world, backup)[0], acknowledged);
    if (!live) this.#backup = backup;
  }

  async restore(store: Store): Promise<void> {
    if (!this.#backup) await this.backUp(store);
    const operation = this.#backup && (await this.#begin(store, { kind: "restore" }));
    if (operation) await this.#transfer(store, operation, [this.#backup!]);
  }

  async cancel(store: Store): Promise<void> {
    const found = (await store.documents.list(volumeOperations)).find(isUnderWay);
    if (found) await updateVolumeOperation(store, found.id, (now) => canCancel(now) && { failure: "it was cancelled" });
  }

  async remove(store: Store, isOldOnly: boolean, afterMs = 0): Promise<void> {
    await sleep(afterMs);
    const { volumes } = await readVolumeFacts(store);
    const name = this.#api.world.random.pick(volumes)?.original;
    if (!name) return;
    const end = this.#checker.copies.removalAsked(name, isOldOnly);
    try {
      const facts = await readVolumeFacts(store);
      for (const volume of chooseForRemoval(facts.volumes, name, undefined, isOldOnly))
        await removeVolume(store, volume);
    } finally {
      end();
    }
  }

  /** `baton node drain --move-volumes`, up to where it waits for the tasks. */
  async retire(store: Store): Promise<void> {
    const { world, copies } = this.#checker;
    const list = async (): Promise<ReturnType<typeof viewVolume>[]> => {
      const { volumes, nodes } = await readVolumeFacts(store);
      return volumes.map((volume) => viewVolume(volume, nodes));
    };
    const node = world.random.pick((await list()).filter(({ pinned }) => pinned))?.node;
    if (!node) return;
    await updateNode(store, node, { availability: "drain" });
    const problems = await moveEachOff(node, list, async ({ name, operation }) => {
      if (operation) return void (await this.#awaitEnd(store, operation.id));
      try {
        const facts = await readVolumeFacts(store);
        const volume = chooseVolume(facts.volumes, name, nodeNamed(facts, node));
        const move = beginOperation(facts, world.random.hex(6), volume, { kind: "move" });
        await submitVolumeOperation(store, move);
        return await this.#awaitEnd(store, move.id);
      } catch (error) {
        if (error instanceof RefusedError) return error.message;
        throw error;
      }
    });
    world.note(`${node} ${problems.length > 0 ? `still has data: ${problems.join(" ")}` : "is free of data"}`);
    if (problems.length === 0) copies.retired(node);
  }

  /** Returns why it failed. */
  async #awaitEnd(store: Store, id: string): Promise<string | undefined> {
    for (;;) {
      const operation = await readVolumeOperation(store, id);
      if (!operation) return "Redis lost it";
      if (operation.phase === "ended") return describeFailure(operation);
      await sleep(POLL_MS);
    }
  }

  async #begin(store: Store, request: VolumeRequest): Promise<VolumeOperation | undefined> {
    const { random } = this.#api.world;
    const facts = await readVolumeFacts(store);
    const listed = random.pick(facts.volumes.filter(({ state }) => state === "in-use" || state === "unused"));
    if (!listed) return undefined;
    const volume = chooseVolume(facts.volumes, listed.name, listed.node);
    return beginOperation(facts, random.hex(6), volume, request);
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
