// The way to a node's engine for an image's bytes: straight there if this process reaches it, else through a worker.
import type { EngineCredentials, EngineFacts, HeldLayer, ImageStreams, Node, NodeRequests } from "@baton/core";
import { loadedLayersOf } from "./collections.ts";
import { hostId } from "./host-id.ts";
import { RelayError } from "./pipe.ts";
import type { Store } from "./store.ts";

const REACH_TIMEOUT_MS = 3000;
/** A pipe holds 16 messages, so this bounds what Redis buffers for one transfer at about 3 MB. */
export const MESSAGE_BYTES = 128 * 1024;

export type OpenStreams = ImageStreams & { close(): void };
type Reached<Calls> = Calls & { facts(): Promise<EngineFacts>; close(): void };
export type OpenEngine<Calls> = (endpoint: string, credentials?: EngineCredentials) => Reached<Calls>;

/** Makes a call that has one answer. */
export async function askNode<Kind extends "volumes" | "offer" | "obtain" | "summary" | "images" | "keptTasks">(
  store: Store,
  node: string,
  kind: Kind,
  request: NodeRequests[Kind]["request"],
): Promise<NodeRequests[Kind]["output"]> {
  for await (const answer of await store.relay.call(node, kind, request)) return answer;
  throw new RelayError("its worker gave no answer");
}

/** Bytes as messages of an even size, in base64. */
export async function* inMessages(bytes: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const message = Buffer.allocUnsafe(MESSAGE_BYTES);
  let length = 0;
  for await (const chunk of bytes) {
    for (let at = 0; at < chunk.length;) {
      const part = chunk.subarray(at, at + MESSAGE_BYTES - length);
      message.set(part, length);
      [at, length] = [at + part.length, (length + part.length) % MESSAGE_BYTES];
      if (length === 0) yield message.toString("base64");
    }
  }
  if (length > 0) yield message.toString("base64", 0, length);
}

function relayed({ relay }: Store, node: string): OpenStreams {
  return {
    async loadImage(load, bytes): Promise<void> {
      const pipe = await relay.call(node, "load", load);
      const send = async (): Promise<void> => {
        for await (const data of inMessages(bytes)) {
          await pipe.send({ data });
          if (pipe.signal.aborted) return;
        }
        await pipe.send({ end: true });
      };
      send().catch((error: Error) => pipe.close(error.message));
      for await (const _done of pipe) return;
      throw new RelayError("its worker gave no answer");
    },
    async *saveImage(image): AsyncGenerator<Buffer> {
      const pipe = await relay.call(node, "save", image);
      try {
        for await (const data of pipe) yield Buffer.from(data, "base64");
      } finally {
        pipe.close();
      }
    },
    close(): void {},
  };
}

/** Returns nothing if only a worker can reach the node's engine. */
export async function reachEngine<Calls>(
  store: Store,
  node: Node,
  open: OpenEngine<Calls>,
): Promise<Reached<Calls> | undefined> {
  if (node.endpoint.startsWith("unix://") && node.host !== hostId()) return undefined;
  const sealed = node.credentials && store.vault.unseal(node.credentials).toString();
  const engine = open(node.endpoint, sealed ? (JSON.parse(sealed) as EngineCredentials) : undefined);
  let timer: NodeJS.Timeout | undefined;
  const tooSlow = new Promise<undefined>((resolve) => (timer = setTimeout(() => resolve(undefined), REACH_TIMEOUT_MS)));
  const facts = await Promise.race([engine.facts().catch(() => undefined), tooSlow]);
  clearTimeout(timer);
  if (facts?.id === node.engine.id && facts.hostname === node.engine.hostname) return engine;
  engine.close();
  return undefined;
}

export async function openImageStreams(store: Store, node: Node, open: OpenEngine<ImageStreams>): Promise<OpenStreams> {
  return (await reachEngine(store, node, open)) ?? relayed(store, node.id);
}

/** `name` is the image's in the Compose file. Only the last image of a name is noted. */
export async function noteLoaded(
  { documents }: Store,
  node: string,
  { stack, name }: { stack: string; name: string },
  loaded: { pin: string; layers: HeldLayer[] },
): Promise<void> {
  await documents.transact((transaction) => transaction.put(loadedLayersOf(node), `${stack} ${name}`, loaded));
}
