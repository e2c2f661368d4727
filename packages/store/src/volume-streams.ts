// The way to a node's volumes: straight to its engine if this process reaches it, else through a worker.
import {
  type CopierReport,
  type CopierRequest,
  type Copier,
  FixableError,
  type Node,
  type RelayedRefusal,
  type VolumeCalls,
  type VolumeTools,
} from "@baton/core";
import { askNode, MESSAGE_BYTES, type OpenEngine, reachEngine } from "./image-streams.ts";
import { RelayError } from "./pipe.ts";
import type { RequestHandlers } from "./relay.ts";
import type { Store } from "./store.ts";

type OpenVolumeTools = VolumeTools & { close(): void };

/** Unlike an image's bytes, these may be a short line that must not wait for more. */
async function sendAll(
  pipe: { send(data: string): Promise<void>; signal: AbortSignal },
  bytes: Parameters<Copier>[0],
): Promise<void> {
  for await (const chunk of bytes) {
    const buffer = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
    for (let at = 0; at < buffer.length; at += MESSAGE_BYTES)
      await pipe.send(buffer.toString("base64", at, at + MESSAGE_BYTES));
    if (pipe.signal.aborted) return;
  }
}

class RelayedRefusalError extends RelayError {
  readonly kind = "refused";
}

function unlessRefused<Message>(message: Message | RelayedRefusal): Message {
  if (typeof message === "object" && message !== null && "refusal" in message)
    throw new RelayedRefusalError(message.refusal);
  return message;
}

const passingRefusals =
  (pipe: { send(message: RelayedRefusal): Promise<void> }) =>
  (error: Error & { kind?: string }): Promise<void> =>
    error.kind === "refused" ? pipe.send({ refusal: error.message }) : Promise.reject(error);

async function* receiveAll(messages: AsyncIterable<string | null | RelayedRefusal>): AsyncGenerator<Buffer> {
  for await (const data of messages) {
    if (data === null) return;
    yield Buffer.from(unlessRefused(data), "base64");
  }
  throw new RelayError("the copy was cut off");
}

async function startRelayedCopier(
  store: Store,
  node: string,
  request: CopierRequest,
  signal: AbortSignal,
): Promise<Copier> {
  const pipe = await store.relay.call(node, "copier", request);
  if (signal.aborted) pipe.close();
  signal.addEventListener("abort", () => pipe.close(), { signal: pipe.signal });
  // The first message says that it has started.
  await receiveAll(pipe).next();
  return async function* (input) {
    let inputFailure: unknown;
    sendAll(pipe, input)
      .then(() => pipe.send(null))
      .catch((error: unknown) => {
        inputFailure = error;
        pipe.close();
      });
    try {
      yield* receiveAll(pipe);
    } catch (error) {
      throw inputFailure ?? error;
    } finally {
      pipe.close();
    }
  };
}

const methods = [
  "listVolumes",
  "createVolume",
  "announceRemoval",
  "withdrawRemoval",
  "removeVolume",
  "markMoved",
  "removeCopiers",
] as const;
type Call = (method: keyof VolumeCalls, args: unknown[]) => Promise<unknown>;

const eachCall = (call: Call): VolumeCalls =>
  Object.fromEntries(methods.map((method) => [method, (...args: unknown[]) => call(method, args)])) as never;

const callOn = (calls: VolumeCalls, ...[method, args]: Parameters<Call>): Promise<unknown> =>
  (calls[method] as (...args: unknown[]) => Promise<unknown>)(...args);

const relayed = (store: Store, node: string): OpenVolumeTools => ({
  ...eachCall(async (method, args) => unlessRefused(await askNode(store, node, "volumes", { method, args })).result),
  startCopier: (request, signal) => startRelayedCopier(store, node, request, signal),
  close(): void {},
});

/** A worker's end of those calls. */
export const volumeHandlers = (engine: VolumeTools): Pick<RequestHandlers, "volumes" | "copier"> => ({
  volumes: ({ method, args }, pipe) =>
    callOn(engine, method, args).then((result) => pipe.send({ result }), passingRefusals(pipe)),
  copier: (request, pipe) =>
    engine
      .startCopier(request, pipe.signal)
      .then(async (copier) => {
        await pipe.send("");
        await sendAll(pipe, copier(receiveAll(pipe)));
        await pipe.send(null);
      })
      .catch(passingRefusals(pipe)),
});

/** A node failed a call about its volumes. The message names the node. */
export class VolumeError extends Error {
  /** The engine answered, so another try will not help.  */
  readonly isRefusal: boolean;

  constructor(node: Node, cause: Error & { kind?: string }) {
    super(`on ${node.name}, ${cause.message.replace(/\.$/, "")}`, { cause });
    this.isRefusal = cause.kind === "refused";
  }
}

/** Runs `work` with a node's volume tools, and ends the copiers that it started. Their failures become `VolumeError`s. */
export async function withVolumeTools<Result>(
  store: Store,
  node: Node,
  open: OpenEngine<VolumeTools>,
  work: (tools: VolumeTools) => Promise<Result>,
): Promise<Result> {
  const tools: OpenVolumeTools = (await reachEngine(store, node, open)) ?? relayed(store, node.id);
  const ended = new AbortController();
  const blame = (error: unknown): never => {
    const isOwn = error instanceof RelayError || error instanceof FixableError;
    throw isOwn ? new VolumeError(node, error) : error;
  };
  const startCopier: VolumeTools["startCopier"] = async (request, signal) => {
    const copier = await tools.startCopier(request, AbortSignal.any([ended.signal, signal])).catch(blame);
    return async function* (input) {
      try {
        yield* copier(input);
      } catch (error) {
        blame(error);
      }
    };
  };
  try {
    return await work({ ...eachCall((method, args) => callOn(tools, method, args).catch(blame)), startCopier });
  } finally {
    ended.abort();
    tools.close();
  }
}

/**
 * Guarantee 8: removes a volume whose name may be used again, however late the removal reaches the engine. `confirm`
 * throws if the volume is no longer to go. Any use that it cannot know of begins after the announcement, and so is guarded.
 */
export async function removeConfirmed(calls: VolumeCalls, name: string, confirm: () => Promise<void>): Promise<void> {
  const removal = await calls.announceRemoval(name);
  await confirm().catch(async (error: unknown) => {
    await calls.withdrawRemoval(removal);
    throw error;
  });
  await calls.removeVolume(name, removal);
}

/** The lines that a copier prints. */
export async function* reportsOf(output: AsyncIterable<Uint8Array>): AsyncGenerator<CopierReport> {
  let rest = "";
  for await (const bytes of output) {
    const lines = (rest + Buffer.from(bytes).toString()).split("\n");
    rest = lines.pop()!;
    for (const line of lines) yield JSON.parse(line) as CopierReport;
  }
}
