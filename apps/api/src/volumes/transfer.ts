// The bytes of a backup or a restore pass between the client's WebSocket and a copier on the node.
import { setTimeout as sleep } from "node:timers/promises";
import {
  canCancel,
  CLIENT_LEASE_MS,
  type Copier,
  type CopierRequest,
  copyName,
  describeFailure,
  isSame,
  RefusedError,
  type VolumeOperation,
} from "@baton/core";
import { openEngine } from "@baton/engine";
import {
  nodes,
  readVolumeOperation,
  renewVolumeClient,
  reportsOf,
  type Store,
  StoreUnavailableError,
  submitVolumeOperation,
  updateVolumeOperation,
  VolumeError,
  withVolumeTools,
} from "@baton/store";
import type { Conversation } from "../http/conversation.ts";
import { ProblemError } from "../http/problem.ts";
import type { VolumeMessage } from "../schemas/volumes.ts";
import { viewOperation } from "./facts.ts";

const POLL_MS = 100;

/** An operation for as long as it needs its client. If the client goes away, or the API does, it backs out. */
export class Transfer {
  readonly #store: Store;
  readonly #client: Conversation<VolumeMessage>;
  readonly #failed = new AbortController();
  readonly #signal: AbortSignal;
  #operation: VolumeOperation;

  constructor(store: Store, operation: VolumeOperation, client: Conversation<VolumeMessage>, lifetime: AbortSignal) {
    this.#store = store;
    this.#operation = operation;
    this.#client = client;
    this.#signal = AbortSignal.any([lifetime, this.#failed.signal]);
  }

  async run(): Promise<VolumeMessage> {
    const { id, kind } = this.#operation;
    // A client may miss what arrives together with the handshake, so it speaks first.
    await this.#client.nextJson();
    await submitVolumeOperation(this.#store, this.#operation);
    await this.#report();
    const renewal = setInterval(() => void renewVolumeClient(this.#store, id).catch(() => {}), CLIENT_LEASE_MS / 5);
    this.#follow().catch((error: unknown) => this.#failed.abort(error));
    try {
      const outcome = await (kind === "backup" ? this.#sendBackup() : this.#receiveBackup());
      await updateVolumeOperation(this.#store, id, () => ({ ...outcome, clientUntil: undefined }));
      return { done: { bytes: outcome.bytes } };
    } catch (error) {
      throw await this.#backOut(error);
    } finally {
      clearInterval(renewal);
      this.#failed.abort();
    }
  }

  async #backOut(error: unknown): Promise<unknown> {
    const isOwn = error instanceof VolumeError && !this.#signal.aborted;
    const cause = isOwn ? error.message : "its client went away";
    const before = this.#operation;
    const after = await updateVolumeOperation(
      this.#store,
      before.id,
      (now) => canCancel(now) && { failure: now.failure ?? cause },
    );
    if (!isOwn && !before.failure) return error;
    const code =
      before.kind === "restore" && /, the backup /.test(cause) ? "backup-unusable" : "volume-operation-failed";
    return new RefusedError(code, { problem: describeFailure(after ?? before) ?? cause });
  }

  async #report(): Promise<void> {
    this.#client.send({ operation: viewOperation(this.#operation, await this.#store.documents.list(nodes)) });
  }

  async #follow(): Promise<void> {
    for (; !this.#signal.aborted; await sleep(POLL_MS)) {
      const before = this.#operation;
      const current = await readVolumeOperation(this.#store, before.id).catch((error: unknown) => {
        if (error instanceof StoreUnavailableError) return before;
        throw error;
      });
      this.#operation = current ?? { ...before, phase: "ended", failure: "Redis lost writes" };
      // A backup's services are back before it ends.
      if (this.#operation.phase === "ended") return this.#failed.abort();
      if (!isSame(before, this.#operation)) await this.#report().catch(() => {});
    }
  }

  async #withCopier<Result>(
    isReady: (operation: VolumeOperation) => boolean | undefined,
    request: CopierRequest,
    work: (copier: Copier) => Promise<Result>,
  ): Promise<Result> {
    while (!isReady(this.#operation)) await sleep(POLL_MS / 4, undefined, { signal: this.#signal });
    const node = await this.#store.documents.get(nodes, this.#operation.node);
    if (!node) throw new ProblemError("unavailable", "The volume's node was removed.");
    return withVolumeTools(this.#store, node, openEngine, async (tools) =>
      work(await tools.startCopier(request, this.#signal)),
    );
  }

  #sendBackup(): Promise<{ bytes: number }> {
    const { id: operation, live, volume } = this.#operation;
    const request = { operation, command: "pack", volume: live ? volume : copyName(this.#operation, volume) } as const;
    return this.#withCopier(
      ({ phase }) => phase === "sending",
      request,
      async (copier) => {
        let bytes = 0;
        for await (const chunk of copier([])) {
          await this.#client.sendBytes(chunk);
          bytes += chunk.length;
        }
        await this.#client.flush();
        return { bytes };
      },
    );
  }

  /** An empty message ends the bytes. */
  async *#uploaded(): AsyncGenerator<Buffer> {
    for (let chunk; (chunk = await this.#client.nextBytes()).length > 0;) yield chunk;
  }

  #receiveBackup(): Promise<Partial<VolumeOperation> & { bytes: number }> {
    const { id: operation, volume } = this.#operation;
    const request = { operation, command: "unpack", volume, copy: copyName(this.#operation, volume) } as const;
    return this.#withCopier(
      ({ isPrepared }) => isPrepared,
      request,
      async (copier) => {
        for await (const { bytes, folder } of reportsOf(copier(this.#uploaded())))
          if (folder) return { bytes, folder, copied: "whole" };
        throw new ProblemError("unavailable", "The node did not confirm the backup. Run the command again.");
      },
    );
  }
}
