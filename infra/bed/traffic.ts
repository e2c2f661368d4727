import { Agent, type IncomingMessage, request as httpRequest, type RequestOptions } from "node:http";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { atEnd } from "./scope.ts";
import { sleep } from "./wait.ts";

export interface Answer {
  /** Unset if the answer was a whole 200. Else the status or the error's code. */
  failure?: string;
  version?: string;
  /** The first 12 characters of the container's id. */
  container?: string;
  sentAt: number;
  answeredAt: number;
}

/** One request to the app, which is never retried. */
export async function request(port: number, options: RequestOptions = {}): Promise<Answer> {
  const sentAt = Date.now();
  const body = options.method === "POST" ? "a request body" : "";
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const all = { host: "127.0.0.1", port, agent: false, signal: AbortSignal.timeout(120_000), ...options };
      httpRequest(all, resolve).on("error", reject).end(body);
    });
    const content = await text(response);
    if (response.statusCode !== 200) return { failure: `${response.statusCode}`, sentAt, answeredAt: Date.now() };
    const { version, container, bytes } = JSON.parse(content) as { version: string; container: string; bytes: number };
    const failure = bytes === body.length ? undefined : "cut body";
    return { failure, version, container, sentAt, answeredAt: Date.now() };
  } catch (error) {
    return { failure: (error as NodeJS.ErrnoException).code ?? String(error), sentAt, answeredAt: Date.now() };
  }
}

export interface TrafficOptions extends RequestOptions {
  clients?: number;
  pauseMs?: number;
}

let activeTraffics = 0;

/** A file's concurrent tests slow each other down, so together they send no more than one does alone, down to a floor. */
const sharedPauseMs = (): number => Math.min(50 * activeTraffics, 200);

/** Steady requests until `stop`. Unless told a method, it mixes GET and POST, on kept and on fresh connections. */
export class Traffic {
  readonly answers: Answer[] = [];
  readonly #clients: Promise<void>[];
  #stopped = false;

  constructor(port: number, { clients = 4, pauseMs, ...options }: TrafficOptions = {}) {
    activeTraffics++;
    this.#clients = Array.from({ length: clients }, async (_, index) => {
      const agent = index % 4 < 2 && new Agent({ keepAlive: true });
      do {
        this.answers.push(await request(port, { agent, method: index % 2 ? "POST" : "GET", ...options }));
        await sleep(pauseMs ?? sharedPauseMs());
      } while (!this.#stopped);
      if (agent) agent.destroy();
    });
    void Promise.all(this.#clients).then(() => activeTraffics--);
    atEnd(() => (this.#stopped = true));
  }

  get versions(): Set<string> {
    return new Set(this.answers.flatMap(({ version }) => version ?? []));
  }

  get containers(): Set<string> {
    return new Set(this.answers.flatMap(({ container }) => container ?? []));
  }

  /** Waits for the requests in flight, and returns those that failed. Each client has made at least one. */
  async stop(): Promise<Answer[]> {
    this.#stopped = true;
    await Promise.all(this.#clients);
    return this.answers.filter(({ failure }) => failure);
  }
}

/** An upgraded connection to the app, which echoes what it is sent. */
export function openStream(port: number): Promise<{ socket: Socket; version: string }> {
  return new Promise((resolve, reject) => {
    httpRequest({ host: "127.0.0.1", port, agent: false, headers: { connection: "upgrade", upgrade: "websocket" } })
      .on("upgrade", ({ headers }, socket) => {
        atEnd(() => socket.destroy());
        resolve({ socket: socket.on("error", () => {}), version: String(headers["x-version"]) });
      })
      .on("response", ({ statusCode }) => reject(new Error(`The upgrade was answered with ${statusCode}`)))
      .on("error", reject)
      .end();
  });
}
