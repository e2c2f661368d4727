// The step that copies a backup's or a move's volumes: again and again while the services run, and once after they stop.
import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import {
  containerInTheWay,
  type Copier,
  type CopierReport,
  copyName,
  type VolumeOperation,
  type VolumeTools,
} from "@baton/core";
import { reportsOf, type Store, updateVolumeOperation, VolumeError, volumeOperations } from "@baton/store";

const MAX_ATTEMPTS = 4;
const POLL_MS = 20;
/** A pass that sends no more than this is as short as passes get. */
const SMALL_PASS_BYTES = 4 * 2 ** 20;
/** While the planner waits, as for a deploy, the copy is kept this fresh. */
const REFRESH_MS = 10_000;

/** One run of the step. The copiers keep in memory what they have sent, so a new run begins from nothing. */
class Attempt {
  readonly #store: Store;
  readonly #id: string;
  readonly #ended = new AbortController();
  readonly #commands = new PassThrough();
  #operation: VolumeOperation;
  #bytes = 0;

  constructor(store: Store, operation: VolumeOperation) {
    this.#store = store;
    this.#id = operation.attempt!;
    this.#operation = operation;
  }

  async run(source: VolumeTools, target: VolumeTools): Promise<void> {
    const watching = this.#watch();
    try {
      await this.#copy(source, await this.#start(source, target));
    } catch (error) {
      if (this.#ended.signal.aborted) return;
      if (!(error instanceof VolumeError)) throw error;
      const isLast = error.isRefusal || this.#operation.attempts >= MAX_ATTEMPTS;
      await this.#record(isLast ? { failure: error.message } : { attempt: undefined, copied: undefined });
    } finally {
      this.#ended.abort();
      this.#commands.end();
      await watching;
    }
  }

  /** Ends the copiers once the planner, or another worker, has ended this attempt. */
  async #watch(): Promise<void> {
    while (!this.#ended.signal.aborted) {
      const { id, copied } = this.#operation;
      const current = await this.#store.documents.get(volumeOperations, id).catch(() => this.#operation);
      if (current?.attempt === this.#id) this.#operation = current;
      else this.#ended.abort();
      await sleep(copied ? POLL_MS : 5 * POLL_MS);
    }
  }

  async #record(progress: Partial<VolumeOperation>): Promise<void> {
    const isMine = ({ attempt, generation }: VolumeOperation): boolean =>
      attempt === this.#id && generation === this.#store.connection.generation;
    if (!(await updateVolumeOperation(this.#store, this.#operation.id, (now) => isMine(now) && progress)))
      this.#ended.abort();
  }

  /** Throws unless this attempt is still the current one. */
  async #confirm(): Promise<void> {
    await this.#record({ bytes: 0 });
    this.#ended.signal.throwIfAborted();
  }

  async #start(source: VolumeTools, target: VolumeTools): Promise<AsyncGenerator<CopierReport>> {
    const { id: operation, kind, volume, volumes } = this.#operation;
    const { signal } = this.#ended;
    await Promise.all([...new Set([source, target])].map((tools) => tools.removeCopiers(operation)));
    // That may have waited for a node to come back, which now discards the copy of an operation that has failed since.
    await this.#confirm();
    const copiers: Copier[] = await Promise.all(
      kind === "backup"
        ? [source.startCopier({ operation, command: "clone", volume, copy: copyName(this.#operation, volume) }, signal)]
        : [
            source.startCopier({ operation, command: "send", volumes }, signal),
            target.startCopier({ operation, command: "receive", volumes }, signal),
          ],
    );
    // The fence: a later attempt removes the copiers that exist, and one that was started after that ends here, unused.
    await this.#confirm();
    return reportsOf(copiers.reduce<AsyncIterable<Uint8Array>>((input, copier) => copier(input), this.#commands));
  }

  /** Returns how many bytes it sent. */
  async #pass(reports: AsyncGenerator<CopierReport>, command: "pass" | "last"): Promise<number> {
    const before = this.#bytes;
    this.#commands.write(`${command}\n`);
    for (;;) {
      const { bytes, isWhole } = (await reports.next()).value as CopierReport;
      this.#bytes = bytes;
      if (isWhole) return bytes - before;
      await this.#record({ bytes });
    }
  }

  async #copy(source: VolumeTools, reports: AsyncGenerator<CopierReport>): Promise<void> {
    // Another pass is worth its time only while the passes shrink.
    for (let before = Infinity; ;) {
      const sent = await this.#pass(reports, "pass");
      if (sent <= SMALL_PASS_BYTES || sent > before / 2) break;
      before = sent;
    }
    await this.#record({ copied: "nearly", bytes: this.#bytes });
    for (let freshAt = performance.now(); this.#operation.phase !== "stopped";) {
      await sleep(POLL_MS / 4, undefined, { signal: this.#ended.signal });
      if (!this.#operation.waitingFor || performance.now() < freshAt + REFRESH_MS) continue;
      await this.#pass(reports, "pass");
      freshAt = performance.now();
    }
    const [found] = await Promise.all([source.listVolumes(), this.#pass(reports, "last")]);
    const own = found.filter(({ name }) => this.#operation.volumes.includes(name));
    const added = found.find(({ name }) => this.#operation.missing.includes(name));
    const failure = added
      ? `${added.name} was created meanwhile, and is tied to it`
      : containerInTheWay(this.#operation, own, { ignoresTasks: false });
    await this.#record(failure ? { failure } : { copied: "whole", bytes: this.#bytes });
  }
}

export const needsCopying = ({ kind, phase, isPrepared, copied, failure }: VolumeOperation): boolean =>
  kind !== "restore" &&
  ["copying", "stopping", "stopped"].includes(phase) &&
  isPrepared === true &&
  copied !== "whole" &&
  !failure;

export async function copyVolumes(store: Store, id: string, source: VolumeTools, target: VolumeTools): Promise<void> {
  const operation = await updateVolumeOperation(store, id, (before) => {
    if (!needsCopying(before)) return false;
    // A copy begins only after the planner has let the services start again. Otherwise it could take the `stopped` of
    // an earlier attempt for its own, and make its last pass while they run.
    if (before.phase !== "copying") return { attempt: undefined, copied: undefined };
    if (before.attempts >= MAX_ATTEMPTS) return { failure: `the copy was interrupted ${MAX_ATTEMPTS} times` };
    return { attempt: randomUUID(), attempts: before.attempts + 1, copied: undefined };
  });
  if (operation?.attempt && !operation.failure) await new Attempt(store, operation).run(source, target);
}
