// Only types are imported, so this brings no server code into the CLI or a browser.
import type { Differences, Traffic } from "./schemas/insights.ts";
import type {
  AddNodeRequest,
  DeployRequest,
  PromoteRequest,
  RollbackRequest,
  ScaleRequest,
  SecretRequest,
  UpdateNodeRequest,
  UpdateRequest,
} from "./schemas/requests.ts";
import type {
  Change,
  EventPage,
  Explanation,
  Network,
  Node,
  Problem,
  Release,
  SavedNode,
  Secret,
  Service,
  Stack,
  Task,
} from "./schemas/resources.ts";
import type { Identity, NewToken, Token, TokenRequest } from "./schemas/tokens.ts";

export type * from "./schemas/insights.ts";
export type * from "./schemas/requests.ts";
export type * from "./schemas/resources.ts";
export type * from "./schemas/tokens.ts";

/** How long an answer may take, beyond the time for which the server was asked to wait. */
const ANSWER_TIMEOUT_MS = 15_000;
/** The server first talks to the engine, or takes a large body. */
const WRITE_TIMEOUT_MS = 60_000;

/** The part of `fetch` that the client uses. */
export type Fetch = (
  url: string,
  init: { method: string; headers: Record<string, string>; body?: string; signal: AbortSignal },
) => Promise<{ status: number; headers: { get(name: string): string | null }; text(): Promise<string> }>;

export interface ClientOptions {
  url: string;
  token?: string;
  fetch?: Fetch;
}

export interface SubmitOptions {
  /** Makes a retry safe: the same request with the same key is the same change. */
  idempotencyKey?: string;
  /** Seconds to wait for the change to be accepted or refused. */
  wait?: number;
}

/** Pass the same object again and again: each call then waits, up to `wait` seconds, for an answer that differs. */
export interface Watch<Value> {
  wait: number;
  last?: { tag: string; value: Value };
}

/** The server said no. */
export class ApiError extends Error {
  readonly problem: Problem;

  constructor(problem: Problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/** No answer came. A request that changes something may still have arrived. */
export class NoAnswerError extends Error {}

type Query = Record<string, string | number | boolean | undefined>;

interface Call<Value> extends SubmitOptions {
  query?: Query;
  body?: unknown;
  watch?: Watch<Value>;
}

const path = (parts: TemplateStringsArray, ...names: (string | number)[]): string =>
  String.raw(parts, ...names.map(encodeURIComponent));

function parse<Value>(status: number, contentType: string, text: string): Value {
  if (contentType.startsWith("application/problem+json")) throw new ApiError(JSON.parse(text) as Problem);
  if (status === 204) return undefined as Value;
  if (status < 300 && contentType.startsWith("application/json")) return JSON.parse(text) as Value;
  const detail = `The answer (HTTP ${status}) did not come from Baton's API.`;
  throw new ApiError({ type: "about:blank", title: "Unexpected answer", status, detail, code: "not-baton" });
}

export class Client {
  readonly url: string;
  readonly #token: string | undefined;
  readonly #fetch: Fetch;

  constructor(options: ClientOptions) {
    this.url = options.url.replace(/\/+$/, "");
    this.#token = options.token;
    this.#fetch = options.fetch ?? ((url, init) => fetch(url, init));
  }

  stacks(watch?: Watch<Stack[]>): Promise<Stack[]> {
    return this.#call("GET", "/stacks", { watch });
  }

  stack(stack: string): Promise<Stack> {
    return this.#call("GET", path`/stacks/${stack}`);
  }

  releases(stack: string): Promise<Release[]> {
    return this.#call("GET", path`/stacks/${stack}/releases`);
  }

  differences(stack: string, release: number, query: { from?: number } = {}): Promise<Differences> {
    return this.#call("GET", path`/stacks/${stack}/releases/${release}/differences`, { query });
  }

  deploy(stack: string, body: DeployRequest, options?: SubmitOptions): Promise<Change> {
    return this.#call("PUT", path`/stacks/${stack}`, { body, ...options });
  }

  plan(stack: string, body: DeployRequest, options?: SubmitOptions): Promise<Change> {
    return this.#call("POST", path`/stacks/${stack}/plan`, { body, ...options });
  }

  scale(stack: string, body: ScaleRequest, options?: SubmitOptions): Promise<Change> {
    return this.#call("POST", path`/stacks/${stack}/scale`, { body, ...options });
  }

  rollback(stack: string, body: RollbackRequest, options?: SubmitOptions): Promise<Change> {
    return this.#call("POST", path`/stacks/${stack}/rollback`, { body, ...options });
  }

  promote(stack: string, body: PromoteRequest, options?: SubmitOptions): Promise<Change> {
    return this.#call("POST", path`/stacks/${stack}/promote`, { body, ...options });
  }

  abort(stack: string, options?: SubmitOptions): Promise<Change> {
    return this.#call("POST", path`/stacks/${stack}/abort`, options);
  }

  removeStack(stack: string, options?: SubmitOptions): Promise<Change> {
    return this.#call("DELETE", path`/stacks/${stack}`, options);
  }

  updateService(service: string, body: UpdateRequest, options?: SubmitOptions): Promise<Change> {
    return this.#call("POST", path`/services/${service}/update`, { body, ...options });
  }

  /** Where a change stands now, with the events that came after those in `known`. */
  async change(known: Change, watch?: Watch<Change>): Promise<Change> {
    const { stack, id, cursor } = known;
    const change = await this.#call("GET", path`/stacks/${stack}/changes/${id}`, { query: { after: cursor }, watch });
    return change.cursor === cursor ? { ...change, events: [] } : change;
  }

  services(query: { stack?: string } = {}, watch?: Watch<Service[]>): Promise<Service[]> {
    return this.#call("GET", "/services", { query, watch });
  }

  service(service: string): Promise<Service> {
    return this.#call("GET", path`/services/${service}`);
  }

  why(service: string): Promise<Explanation> {
    return this.#call("GET", path`/services/${service}/why`);
  }

  traffic(service: string, query: { minutes?: number } = {}): Promise<Traffic> {
    return this.#call("GET", path`/services/${service}/traffic`, { query });
  }

  tasks(query: { stack?: string; history?: boolean } = {}, watch?: Watch<Task[]>): Promise<Task[]> {
    return this.#call("GET", "/tasks", { query, watch });
  }

  serviceTasks(service: string, query: { history?: boolean } = {}, watch?: Watch<Task[]>): Promise<Task[]> {
    return this.#call("GET", path`/services/${service}/tasks`, { query, watch });
  }

  events({ wait, ...query }: { stack?: string; after?: string; wait?: number } = {}): Promise<EventPage> {
    return this.#call("GET", "/events", { query, wait });
  }

  nodes(watch?: Watch<Node[]>): Promise<Node[]> {
    return this.#call("GET", "/nodes", { watch });
  }

  node(node: string): Promise<Node> {
    return this.#call("GET", path`/nodes/${node}`);
  }

  addNode(body: AddNodeRequest): Promise<SavedNode> {
    return this.#call("POST", "/nodes", { body });
  }

  updateNode(node: string, body: UpdateNodeRequest): Promise<SavedNode> {
    return this.#call("PATCH", path`/nodes/${node}`, { body });
  }

  removeNode(node: string, query: { force?: boolean } = {}): Promise<void> {
    return this.#call("DELETE", path`/nodes/${node}`, { query });
  }

  network(watch?: Watch<Network>): Promise<Network> {
    return this.#call("GET", "/network", { watch });
  }

  enableNetwork(): Promise<Network> {
    return this.#call("POST", "/network/enable");
  }

  secrets(): Promise<Secret[]> {
    return this.#call("GET", "/secrets");
  }

  putSecret(secret: string, body: SecretRequest): Promise<void> {
    return this.#call("PUT", path`/secrets/${secret}`, { body });
  }

  removeSecret(secret: string): Promise<void> {
    return this.#call("DELETE", path`/secrets/${secret}`);
  }

  whoami(): Promise<Identity> {
    return this.#call("GET", "/whoami");
  }

  tokens(): Promise<Token[]> {
    return this.#call("GET", "/tokens");
  }

  createToken(body: TokenRequest): Promise<NewToken> {
    return this.#call("POST", "/tokens", { body });
  }

  revokeToken(token: string): Promise<void> {
    return this.#call("DELETE", path`/tokens/${token}`);
  }

  async #call<Value>(method: string, route: string, call: Call<Value> = {}): Promise<Value> {
    const { body, watch, idempotencyKey, wait = watch?.wait } = call;
    const given = Object.entries({ ...call.query, wait }).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(given.map(([name, value]): [string, string] => [name, `${value}`])).toString();
    const init = {
      method,
      headers: {
        ...(this.#token !== undefined && { authorization: `Bearer ${this.#token}` }),
        ...(body !== undefined && { "content-type": "application/json" }),
        ...(idempotencyKey !== undefined && { "idempotency-key": idempotencyKey }),
        ...(watch?.last && { "if-none-match": watch.last.tag }),
      },
      body: body === undefined ? undefined : JSON.stringify(body),
      signal: AbortSignal.timeout(
        Math.ceil((wait ?? 0) * 1000) + (method === "GET" ? ANSWER_TIMEOUT_MS : WRITE_TIMEOUT_MS),
      ),
    };
    const { status, headers, text } = await this.#exchange(`${this.url}/v1${route}${search && `?${search}`}`, init);
    if (status === 304 && watch?.last) return watch.last.value;
    const value = parse<Value>(status, headers.get("content-type") ?? "", text);
    const tag = headers.get("etag");
    if (watch && tag) watch.last = { tag, value };
    return value;
  }

  async #exchange(...request: Parameters<Fetch>): Promise<Omit<Awaited<ReturnType<Fetch>>, "text"> & { text: string }> {
    try {
      const response = await this.#fetch(...request);
      return { status: response.status, headers: response.headers, text: await response.text() };
    } catch (error) {
      const reason = request[1].signal.aborted ? "it did not answer in time" : (error as Error).message;
      throw new NoAnswerError(reason, { cause: error });
    }
  }
}
