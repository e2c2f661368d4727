import { ApiError, type Client, type Volume, type VolumeOperation } from "@baton/api/client";
import { byteSize, duration } from "@baton/core/words";
import { retryForever } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { watching } from "../progress/waiting.ts";
import { print, printNote } from "../terminal/output.ts";
import { moveEachOff } from "./move-off.ts";

const FIGURE_EVERY_MS = 5000;

function stepOf({ kind, phase, volumes, node, to, suspended, waitingFor }: VolumeOperation): string | undefined {
  if (waitingFor) return `Waiting for ${waitingFor}.`;
  if (phase === "copying" && kind === "restore") return `Unpacking the backup on ${node}, beside the volume.`;
  if (phase === "copying") return `Copying ${volumes.join(", ")} ${to ? `from ${node} to ${to}` : `on ${node}`}.`;
  if (suspended.length === 0 || phase === "starting") return undefined;
  return `Stopping ${suspended.join(", ")} for a moment. Requests are held.`;
}

/** Prints an operation's steps to the standard error, since a backup may be on the standard output. */
export class OperationNotes {
  last: VolumeOperation | undefined;
  #step: string | undefined;
  #printedAt = performance.now();

  show(operation: VolumeOperation): void {
    this.last = operation;
    const step = stepOf(operation) ?? this.#step;
    if (step !== this.#step) this.#print(step!);
    else if (operation.phase === "copying" && operation.bytes > 0) this.figure("Copied", operation.bytes);
    this.#step = step;
  }

  figure(verb: string, bytes: number): void {
    if (performance.now() - this.#printedAt > FIGURE_EVERY_MS) this.#print(`${verb} ${byteSize(bytes)}.`);
  }

  #print(text: string): void {
    this.#printedAt = performance.now();
    printNote(text);
  }
}

export const heldFor = (operation: VolumeOperation | undefined): string =>
  operation?.heldMs === undefined ? "" : ` Requests were held for up to ${duration(operation.heldMs)}.`;

export async function awaitEnd(
  client: Client,
  begun: VolumeOperation,
  notes = new OperationNotes(),
): Promise<VolumeOperation> {
  const operations = watching<VolumeOperation>((watch) => client.volumeOperation(begun, watch));
  for (;;) {
    const { value: operation } = await operations.next();
    notes.show(operation);
    if (operation.phase === "ended") return operation;
  }
}

/** Follows a move or a restore, and says how it ended. */
export async function conclude(client: Client, begun: VolumeOperation, notes?: OperationNotes): Promise<void> {
  const operation = await awaitEnd(client, begun, notes);
  const { volumes, node, to, kept, failure } = operation;
  if (failure) throw new CliError(failure, 1);
  print(
    `${to ? `Moved ${volumes.join(", ")} to ${to}` : `Restored ${volumes[0]} on ${node}`}.${heldFor(operation)}`,
    "green",
  );
  const old = to ? `The old copy stays on ${node}` : `What it replaced stays as ${kept[0]}`;
  if (to && kept.length > 0) print(`What ${to} had before stays there as ${kept.join(", ")}.`);
  print(`${old}. Remove it with: ${volumes.map((name) => `baton volume rm --old ${name}`).join("; ")}`);
}

/** Returns why the volumes that stay could not be moved. */
export function moveVolumesOff(client: Client, node: string): Promise<string[]> {
  const list = (): Promise<Volume[]> => retryForever(() => client.volumes());
  return moveEachOff(node, list, async ({ name, operation }) => {
    try {
      // An earlier run of this command may have begun it.
      if (operation) await awaitEnd(client, operation);
      else await conclude(client, await client.moveVolume(name, { node }));
      return undefined;
    } catch (error) {
      if (error instanceof ApiError || error instanceof CliError) return error.message;
      throw error;
    }
  });
}
