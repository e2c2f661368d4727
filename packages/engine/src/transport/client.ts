import type { Agent, IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import { duration, type EngineCredentials } from "@baton/core";
import Docker from "dockerode";
import { hasStatus, refused, saysThat, statusError, unreachable } from "../errors.ts";
import { getStream } from "../streams.ts";
import { createAgent } from "./agent.ts";
import { connectionError, type Dialer, isHostGone, tcpDialer, tlsFlags, unixDialer } from "./dialer.ts";
import { checkEndpoint } from "./endpoint.ts";
import { SshDialer } from "./ssh/dialer.ts";

/** An API version is written as its minor number: 41 is 1.41. */
const oldestApi = 41;
/** From 1.54 on, a container keeps its MAC address when it rejoins a network. */
const newestApi = 54;

const defaultTimeoutMs = 30_000;
const pingTimeoutMs = 10_000;

export interface CallOptions {
  timeoutMs?: number;
  /** Ends the call, and a stream that it returned. */
  signal?: AbortSignal;
  /** Uses a new connection. An engine that is shutting down accepts none, though it still answers on old ones. */
  fresh?: boolean;
}

type Request<Result> = (docker: Docker, api: number) => Promise<Result>;

/** Runs dockerode's calls over kept-alive connections, each with a deadline and at a version that the engine speaks. */
export class Client {
  readonly endpoint: string;
  readonly #dialer: Dialer;
  readonly #agent = createAgent(() => this.#dial());
  readonly #modem = createModem(this.#agent);
  readonly #freshModem = createModem(createAgent(() => this.#dial(), false));
  #api: Promise<number> | undefined;
  /** The oldest version that the engine has said it accepts. */
  #minimumApi = 0;
  #closed = false;

  constructor(endpoint: string, credentials: EngineCredentials) {
    this.endpoint = endpoint;
    this.#dialer = dialerFor(endpoint, credentials);
  }

  /** `action` completes "Docker could not …". */
  async call<Result>(action: string, request: Request<Result>, options: CallOptions = {}): Promise<Result> {
    try {
      return await this.#send(action, request, await this.api(), options);
    } catch (error) {
      // The engine was replaced by another version between two calls.
      if (!saysThat(error, /client version \S+ is too (old|new)/)) throw error;
      this.#minimumApi = Number(/Minimum supported API version is 1\.(\d+)/.exec(error.reason)?.[1] ?? 0);
      return this.#send(action, request, await this.negotiate(), options);
    }
  }

  api(): Promise<number> {
    return this.#api ?? this.negotiate();
  }

  /** Asks the engine for its API version. Calls made meanwhile use the last known one, and do not wait. */
  async negotiate(): Promise<number> {
    const api = this.#ping();
    this.#api ??= api;
    try {
      await api;
      this.#api = api;
    } catch {
      this.#api = undefined;
    }
    return api;
  }

  close(): void {
    this.#closed = true;
    this.#agent.destroy();
    this.#dialer.close();
  }

  async #dial(): Promise<Duplex> {
    const stream = await this.#dialer.dial().catch((error: unknown) => {
      // Calls under way to a host that has vanished would otherwise wait out their deadlines.
      if (isHostGone(error)) this.#agent.destroy();
      throw error;
    });
    if (!this.#closed) return stream;
    stream.destroy();
    throw this.#closedError();
  }

  async #ping(): Promise<number> {
    const notDocker = [`What listens at ${this.endpoint} is not a Docker engine.`, "Check the address."] as const;
    const response = await this.#send("answer a ping", pingResponse, undefined, { timeoutMs: pingTimeoutMs }).catch(
      (error: unknown) => {
        if (saysThat(error, /HTTP request to an HTTPS server/)) {
          throw unreachable(`${this.endpoint} asks for TLS.`, `Give its certificates with ${tlsFlags}.`);
        }
        throw hasStatus(error, 301, 302, 307, 308, 400, 404) ? unreachable(...notDocker) : error;
      },
    );
    const offered = Number(/^1\.(\d+)$/.exec(String(response.headers["api-version"]))?.[1]);
    if (!offered) throw unreachable(...notDocker);
    if (offered < oldestApi) {
      throw refused(`Docker at ${this.endpoint} is too old (API 1.${offered}).`, "Upgrade it to 20.10 or later.");
    }
    return Math.min(offered, Math.max(newestApi, this.#minimumApi));
  }

  async #send<Result>(
    action: string,
    request: Request<Result>,
    api: number | undefined,
    { timeoutMs = defaultTimeoutMs, signal, fresh }: CallOptions,
  ): Promise<Result> {
    if (this.#closed) throw this.#closedError();
    const abort = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    // Aborting is not enough: dockerode does not always settle an aborted call.
    const deadline = new Promise<never>((_resolve, reject) => {
      timer = setTimeout(() => {
        const limit = duration(timeoutMs);
        reject(
          unreachable(
            `Docker at ${this.endpoint} did not ${action} within ${limit}.`,
            "Check the engine and its host.",
          ),
        );
        abort.abort();
      }, timeoutMs);
    });
    try {
      const docker = scoped(
        fresh ? this.#freshModem : this.#modem,
        api,
        signal ? AbortSignal.any([abort.signal, signal]) : abort.signal,
      );
      return await Promise.race([request(docker, api ?? oldestApi), deadline]);
    } catch (error) {
      if (isStatusFailure(error)) throw statusError(error.statusCode, reasonOf(error), action);
      if (!signal?.aborted) this.#api = undefined;
      throw connectionError(error, this.endpoint);
    } finally {
      clearTimeout(timer);
    }
  }

  #closedError(): Error {
    return unreachable(`The connection to ${this.endpoint} has been closed.`);
  }
}

/** Makes a dockerode that adds the abort signal to every request, since few of its methods take one. */
function scoped(base: Docker["modem"], api: number | undefined, abortSignal: AbortSignal): Docker {
  const modem: Docker["modem"] = Object.create(base);
  const dial: Docker["modem"]["dial"] = (options, callback) =>
    base.dial.call(modem, { ...options, abortSignal }, callback);
  Object.assign(modem, { version: api && `v1.${api}`, dial });
  const options: Docker.DockerOptions & { modem: unknown } = { modem };
  return new Docker(options);
}

function dialerFor(endpoint: string, credentials: EngineCredentials): Dialer {
  const parsed = checkEndpoint(endpoint);
  if (!parsed.ok) return { dial: () => Promise.reject(refused(parsed.problem)), close() {} };
  if (parsed.kind === "unix") return unixDialer(parsed.path);
  return parsed.kind === "tcp" ? tcpDialer(parsed.host, parsed.port, credentials) : new SshDialer(parsed, credentials);
}

/** Only the agent connects. `DOCKER_HOST` is unset meanwhile, since dockerode prefers it to any option. */
function createModem(agent: Agent): Docker["modem"] {
  const { DOCKER_HOST } = process.env;
  delete process.env.DOCKER_HOST;
  try {
    const options: Docker.DockerOptions & { agent: Agent } = { protocol: "http", host: "localhost", agent };
    return new Docker(options).modem;
  } finally {
    if (DOCKER_HOST !== undefined) process.env.DOCKER_HOST = DOCKER_HOST;
  }
}

/** The response's headers carry the API version. */
async function pingResponse(docker: Docker): Promise<IncomingMessage> {
  const response = await getStream(docker, "/_ping");
  await finished(response.resume());
  return response;
}

const isStatusFailure = (error: unknown): error is Error & { statusCode: number } =>
  error instanceof Error && "statusCode" in error && typeof error.statusCode === "number";

const reasonOf = ({ message }: Error): string => message.replace(/^\(HTTP code \d+\) .*? - /, "");
