import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { NodeRequests } from "@baton/core";
import type { Connection } from "./connection.ts";
import { channels } from "./keys.ts";
import { type Frame, Pipe, RelayError } from "./pipe.ts";

const CALL_EVERY_MS = 250;
const CALL_TIMEOUT_MS = 5000;

type Kind = keyof NodeRequests;
export type CallerPipe<K extends Kind> = Pipe<NodeRequests[K]["input"], NodeRequests[K]["output"]>;
export type WorkerPipe<K extends Kind> = Pipe<NodeRequests[K]["output"], NodeRequests[K]["input"]>;
export type RequestHandlers = {
  [K in Kind]?: (request: NodeRequests[K]["request"], pipe: WorkerPipe<K>) => Promise<void>;
};

/** Every worker that reaches the node answers with an offer. The caller accepts one, so that nothing runs twice. */
interface Call {
  id: string;
  from: string;
  node: string;
  taken?: { worker: string; kind: Kind; request: unknown };
}

interface Offer {
  offer: string;
  /** The worker takes the acceptance in its inbox, where no frame can overtake it. An earlier Baton does not. */
  hasInbox?: true;
}

type Message = { id: string } & (Offer | { frame: Frame; side?: Side } | Call);

/** A worker may call a node that it serves itself, and then holds both ends of one pipe. */
type Side = "caller" | "worker";

/**
 * Streams between the API and a worker that reaches a node's engine, which the API itself may not.
 * They go by publish and subscribe, so none of it is written to Redis's disk.
 */
export class Relay {
  readonly #id = randomUUID();
  readonly #connection: Connection;
  readonly #pipes = new Map<string, Pipe<unknown, unknown>>();
  readonly #callers = new Map<string, (offer: Offer) => void>();
  readonly #served = new Map<string, { handlers: RequestHandlers; until: AbortSignal }>();
  readonly #subscribed = new Set<string>();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async call<K extends Kind>(node: string, kind: K, request: NodeRequests[K]["request"]): Promise<CallerPipe<K>> {
    this.#openInbox();
    const call = { id: randomUUID(), from: this.#id, node };
    const { offer: worker, hasInbox } = await this.#awaitOffer(call);
    const pipe = this.#openPipe(call.id, worker, "caller");
    this.#publish(hasInbox ? channels.inbox(worker) : channels.nodeCalls, {
      ...call,
      taken: { worker, kind, request },
    });
    return pipe as CallerPipe<K>;
  }

  /** Answers calls for a node or a log archive, until `until` aborts. */
  serve(node: string, handlers: RequestHandlers, until: AbortSignal): void {
    setMaxListeners(0, until);
    this.#served.set(node, { handlers, until });
    this.#openInbox();
    this.#subscribeOnce(channels.nodeCalls, (text) => this.#onCall(JSON.parse(text) as Call));
  }

  close(): void {
    for (const pipe of this.#pipes.values()) pipe.close("Baton is restarting");
  }

  #awaitOffer(call: Call): Promise<Offer> {
    return new Promise((resolve, reject) => {
      const repeat = setInterval(() => this.#publish(channels.nodeCalls, call), CALL_EVERY_MS);
      const settle = (offer?: Offer): void => {
        clearInterval(repeat);
        clearTimeout(deadline);
        this.#callers.delete(call.id);
        if (offer === undefined) reject(new RelayError("no worker reaches it"));
        else resolve(offer);
      };
      const deadline = setTimeout(() => settle(), CALL_TIMEOUT_MS);
      this.#callers.set(call.id, settle);
      this.#publish(channels.nodeCalls, call);
    });
  }

  #onCall({ id, from, node, taken }: Call): void {
    const served = this.#served.get(node);
    if (!served || served.until.aborted) return;
    if (!taken) return this.#publish(channels.inbox(from), { id, offer: this.#id, hasInbox: true });
    if (taken.worker !== this.#id) return;
    const pipe = this.#openPipe(id, from, "worker");
    if (!Object.hasOwn(served.handlers, taken.kind)) return pipe.close("its worker runs an older Baton");
    const lose = (): void => pipe.close("its worker lost the engine, or is stopping");
    served.until.addEventListener("abort", lose, { signal: pipe.signal });
    served.handlers[taken.kind]!(taken.request as never, pipe as Pipe<unknown, never>).then(
      () => pipe.close(),
      (error: Error) => pipe.close(error.message),
    );
  }

  #openPipe(id: string, peer: string, side: Side): Pipe<unknown, unknown> {
    const [own, other]: (Side | undefined)[] = peer === this.#id ? [side, side === "caller" ? "worker" : "caller"] : [];
    const pipe = new Pipe((frame) => this.#publish(channels.inbox(peer), { id, frame, side: other }));
    this.#pipes.set(`${id} ${own}`, pipe);
    pipe.signal.addEventListener("abort", () => this.#pipes.delete(`${id} ${own}`));
    return pipe;
  }

  #openInbox(): void {
    this.#subscribeOnce(channels.inbox(this.#id), (text) => {
      const message = JSON.parse(text) as Message;
      if ("offer" in message) this.#callers.get(message.id)?.(message);
      else if ("frame" in message) this.#pipes.get(`${message.id} ${message.side}`)?.receive(message.frame);
      else this.#onCall(message);
    });
  }

  #subscribeOnce(channel: string, listener: (text: string) => void): void {
    if (!this.#subscribed.has(channel)) this.#connection.subscribe(channel, listener);
    this.#subscribed.add(channel);
  }

  /** Failures are ignored: calls are repeated, and a pipe's counts reveal a lost frame. */
  #publish(channel: string, message: Message): void {
    this.#connection.call((redis) => redis.publish(channel, JSON.stringify(message))).catch(() => {});
  }
}
