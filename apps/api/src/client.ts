// Of the schemas only types are imported, so this brings no server code into the CLI or a browser.
import { type Fetch, noAnswer, parseAnswer, readJsonLines } from "./client-wire.ts";
import type { LogQuery } from "./log-cursor.ts";
import type * as api from "./schemas/index.ts";

export { plainText, unsafeCharacters } from "./plain-text.ts";
export { LogCursor, type LogQuery } from "./log-cursor.ts";
export type * from "./schemas/index.ts";
export * from "./client-usage.ts";
export { ApiError, type Fetch, NoAnswerError, parseAnswer } from "./client-wire.ts";

/** How long an answer may take, beyond the time for which the server was asked to wait. */
const ANSWER_TIMEOUT_MS = 15_000;
/** The server first talks to the engine, or takes a large body. */
const WRITE_TIMEOUT_MS = 60_000;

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

export type Action =
  | ({ kind: "scale" } & api.ScaleRequest)
  | ({ kind: "rollback" } & api.RollbackRequest)
  | ({ kind: "promote" } & api.PromoteRequest)
  | ({ kind: "abort" } & api.AbortRequest);

interface DeployOptions extends SubmitOptions {
  /** Asks for a refusal, rather than the image that runs, where that was shipped and its name is found nowhere. */
  canShip?: true;
}

type Query = Record<string, string | number | boolean | undefined>;

interface Call<Value> extends SubmitOptions {
  query?: Query;
  body?: unknown;
  gzip?: Uint8Array<ArrayBuffer>;
  watch?: Watch<Value>;
}

const path = (parts: TemplateStringsArray, ...names: (string | number)[]): string =>
  String.raw(parts, ...names.map(encodeURIComponent));

export class Client {
  readonly url: string;
  readonly #token: string | undefined;
  readonly #fetch: Fetch;

  constructor(options: ClientOptions) {
    this.url = options.url.replace(/\/+$/, "");
    this.#token = options.token;
    this.#fetch = options.fetch ?? ((url, init) => fetch(url, init));
  }

  stacks(watch?: Watch<api.Stack[]>): Promise<api.Stack[]> {
    return this.#call("GET", "/stacks", { watch });
  }

  stack(stack: string): Promise<api.Stack> {
    return this.#call("GET", path`/stacks/${stack}`);
  }

  releases(stack: string): Promise<api.Release[]> {
    return this.#call("GET", path`/stacks/${stack}/releases`);
  }

  calls(stack: string, query: { minutes?: number } = {}): Promise<api.StackCalls> {
    return this.#call("GET", path`/stacks/${stack}/calls`, { query });
  }

  differences(stack: string, release: number, query: { from?: number } = {}): Promise<api.Differences> {
    return this.#call("GET", path`/stacks/${stack}/releases/${release}/differences`, { query });
  }

  deploy(stack: string, body: api.DeployRequest, { canShip, ...options }: DeployOptions = {}): Promise<api.Change> {
    return this.#call("PUT", path`/stacks/${stack}`, { body, query: { canShip }, ...options });
  }

  plan(stack: string, body: api.DeployRequest, { canShip, ...options }: DeployOptions = {}): Promise<api.Change> {
    return this.#call("POST", path`/stacks/${stack}/plan`, { body, query: { canShip }, ...options });
  }

  scale(stack: string, body: api.ScaleRequest, options?: SubmitOptions): Promise<api.Change> {
    return this.#call("POST", path`/stacks/${stack}/scale`, { body, ...options });
  }

  rollback(stack: string, body: api.RollbackRequest, options?: SubmitOptions): Promise<api.Change> {
    return this.#call("POST", path`/stacks/${stack}/rollback`, { body, ...options });
  }

  promote(stack: string, body: api.PromoteRequest, options?: SubmitOptions): Promise<api.Change> {
    return this.#call("POST", path`/stacks/${stack}/promote`, { body, ...options });
  }

  abort(stack: string, { expected, ...options }: api.AbortRequest & SubmitOptions = {}): Promise<api.Change> {
    return this.#call("POST", path`/stacks/${stack}/abort`, { body: { expected }, ...options });
  }

  /** Submits any of the actions above. */
  act(stack: string, { kind, ...body }: Action, options?: SubmitOptions): Promise<api.Change> {
    return this.#call("POST", path`/stacks/${stack}/${kind}`, { body, ...options });
  }

  /** What an action would do to what runs now. It throws the refusal that the action would get. */
  preview(stack: string, { kind, ...body }: Action): Promise<api.Preview> {
    return this.#call("POST", path`/stacks/${stack}/${kind}/plan`, { body });
  }

  /** Stops, starts or restarts a stack, or one of its services. Only a restart takes `spread`. */
  lifecycle(
    stack: string,
    kind: "stop" | "start" | "restart",
    body: api.RestartRequest,
    options?: SubmitOptions,
  ): Promise<api.Change> {
    return this.#call("POST", path`/stacks/${stack}/${kind}`, { body, ...options });
  }

  setMaintenance(
    kind: "stacks" | "services",
    name: string,
    body: api.MaintenanceRequest,
    wait = 30,
  ): Promise<api.Maintenance> {
    return this.#call("PUT", path`/${kind}/${name}/maintenance`, { body, wait });
  }

  removeStack(stack: string, options?: SubmitOptions): Promise<api.Change> {
    return this.#call("DELETE", path`/stacks/${stack}`, options);
  }

  updateService(service: string, body: api.UpdateRequest, options?: SubmitOptions): Promise<api.Change> {
    return this.#call("POST", path`/services/${service}/update`, { body, ...options });
  }

  /** Where a change stands now, with the events that came after those in `known`. */
  async change(known: api.Change, watch?: Watch<api.Change>): Promise<api.Change> {
    const { stack, id, cursor } = known;
    const change = await this.#call("GET", path`/stacks/${stack}/changes/${id}`, { query: { after: cursor }, watch });
    return change.cursor === cursor ? { ...change, events: [] } : change;
  }

  services(query: { stack?: string } = {}, watch?: Watch<api.Service[]>): Promise<api.Service[]> {
    return this.#call("GET", "/services", { query, watch });
  }

  service(service: string): Promise<api.Service> {
    return this.#call("GET", path`/services/${service}`);
  }

  why(service: string): Promise<api.Explanation> {
    return this.#call("GET", path`/services/${service}/why`);
  }

  traffic(service: string, query: { minutes?: number } = {}): Promise<api.Traffic> {
    return this.#call("GET", path`/services/${service}/traffic`, { query });
  }

  tasks(query: { stack?: string; history?: boolean } = {}, watch?: Watch<api.Task[]>): Promise<api.Task[]> {
    return this.#call("GET", "/tasks", { query, watch });
  }

  serviceTasks(service: string, query: { history?: boolean } = {}, watch?: Watch<api.Task[]>): Promise<api.Task[]> {
    return this.#call("GET", path`/services/${service}/tasks`, { query, watch });
  }

  events({ wait, ...query }: { stack?: string; after?: string; wait?: number } = {}): Promise<api.EventPage> {
    return this.#call("GET", "/events", { query, wait });
  }

  stats(query: { stack?: string; service?: string } = {}): Promise<api.Stats> {
    return this.#call("GET", "/stats", { query });
  }

  nodes(watch?: Watch<api.Node[]>): Promise<api.Node[]> {
    return this.#call("GET", "/nodes", { watch });
  }

  node(node: string): Promise<api.Node> {
    return this.#call("GET", path`/nodes/${node}`);
  }

  addNode(body: api.AddNodeRequest): Promise<api.SavedNode> {
    return this.#call("POST", "/nodes", { body });
  }

  updateNode(node: string, body: api.UpdateNodeRequest): Promise<api.SavedNode> {
    return this.#call("PATCH", path`/nodes/${node}`, { body });
  }

  removeNode(node: string, query: { force?: boolean } = {}): Promise<void> {
    return this.#call("DELETE", path`/nodes/${node}`, { query });
  }

  network(watch?: Watch<api.Network>): Promise<api.Network> {
    return this.#call("GET", "/network", { watch });
  }

  enableNetwork(): Promise<api.Network> {
    return this.#call("POST", "/network/enable");
  }

  renewLogins(stack: string, body: api.LoginRequest): Promise<void> {
    return this.#call("PATCH", path`/stacks/${stack}/credentials`, { body });
  }

  certificates(): Promise<api.Certificate[]> {
    return this.#call("GET", "/certificates");
  }

  retryCertificate(stack: string, host: string): Promise<void> {
    return this.#call("POST", path`/stacks/${stack}/certificates/${host}/retry`);
  }

  secrets(): Promise<api.Secret[]> {
    return this.#call("GET", "/secrets");
  }

  putSecret(secret: string, body: api.SecretRequest): Promise<void> {
    return this.#call("PUT", path`/secrets/${secret}`, { body });
  }

  removeSecret(secret: string): Promise<void> {
    return this.#call("DELETE", path`/secrets/${secret}`);
  }

  logs(query: LogQuery, stop?: AbortSignal): AsyncGenerator<api.LogEntry[]> {
    const url = this.#urlOf("/logs", query);
    return readJsonLines((signal) => this.#fetch(url, { method: "GET", headers: this.#authorization(), signal }), stop);
  }

  /** Where to open the WebSocket that runs a command. */
  execAddress({ service, task }: { service: string; task?: string }): { url: string; headers: Record<string, string> } {
    return this.#socketAddress(path`/services/${service}/exec`, { task });
  }

  /** Where to open a WebSocket for each connection to a port. */
  forwardAddress({ service, task }: { service: string; task?: string }): ReturnType<Client["execAddress"]> {
    return this.#socketAddress(path`/services/${service}/forward`, { task });
  }

  runs(service: string, watch?: Watch<api.Run[]>): Promise<api.Run[]> {
    return this.#call("GET", path`/services/${service}/runs`, { watch });
  }

  startRun(service: string, body: api.RunRequest): Promise<api.Run> {
    return this.#call("POST", path`/services/${service}/runs`, { body });
  }

  cancelRun(service: string, run: string): Promise<void> {
    return this.#call("DELETE", path`/services/${service}/runs/${run}`);
  }

  /** Where to open the WebSocket of a run that was started with `attach`. */
  runAddress(service: string, run: string): ReturnType<Client["execAddress"]> {
    return this.#socketAddress(path`/services/${service}/runs/${run}/attach`, {});
  }

  destination(stack: string, body: api.DestinationRequest): Promise<api.Destination> {
    return this.#call("POST", path`/stacks/${stack}/destination`, { body });
  }

  /** Where to open the WebSocket that ships an image or project files. */
  shipmentAddress(stack: string): { url: string; headers: Record<string, string> } {
    return this.#socketAddress(path`/stacks/${stack}/shipment`, {});
  }

  volumes(): Promise<api.Volume[]> {
    return this.#call("GET", "/volumes");
  }

  moveVolume(volume: string, body: api.MoveVolumeRequest): Promise<api.VolumeOperation> {
    return this.#call("POST", path`/volumes/${volume}/move`, { body });
  }

  removeVolume(volume: string, query: { node?: string; old?: boolean } = {}): Promise<api.Volume[]> {
    return this.#call("DELETE", path`/volumes/${volume}`, { query });
  }

  volumeOperation(
    { volume, id }: api.VolumeOperation,
    watch?: Watch<api.VolumeOperation>,
  ): Promise<api.VolumeOperation> {
    return this.#call("GET", path`/volumes/${volume}/operations/${id}`, { watch });
  }

  cancelVolumeOperation(volume: string): Promise<api.VolumeOperation> {
    return this.#call("POST", path`/volumes/${volume}/cancel`);
  }

  /** Where to open the WebSocket that carries a volume's backup. */
  volumeAddress(
    volume: string,
    kind: "backup" | "restore",
    query: { node?: string; live?: boolean },
  ): { url: string; headers: Record<string, string> } {
    return this.#socketAddress(path`/volumes/${volume}/${kind}`, query);
  }

  backup(): Promise<Uint8Array> {
    return this.#call("GET", "/backup");
  }

  restore(backup: Uint8Array, query: { withoutSecrets?: boolean } = {}): Promise<api.Restoration> {
    return this.#call("POST", "/restore", { gzip: new Uint8Array(backup), query });
  }

  checkup(): Promise<api.Checkup> {
    return this.#call("GET", "/checkup");
  }

  whoami(): Promise<api.Identity> {
    return this.#call("GET", "/whoami");
  }

  tokens(): Promise<api.Token[]> {
    return this.#call("GET", "/tokens");
  }

  createToken(body: api.TokenRequest): Promise<api.NewToken> {
    return this.#call("POST", "/tokens", { body });
  }

  revokeToken(token: string): Promise<void> {
    return this.#call("DELETE", path`/tokens/${token}`);
  }

  #socketAddress(route: string, query: Query): { url: string; headers: Record<string, string> } {
    return { url: this.#urlOf(route, query).replace(/^http/, "ws"), headers: this.#authorization() };
  }

  #authorization(): Record<string, string> {
    return this.#token === undefined ? {} : { authorization: `Bearer ${this.#token}` };
  }

  #urlOf(route: string, query: Query): string {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(given.map(([name, value]): [string, string] => [name, `${value}`])).toString();
    return `${this.url}/v1${route}${search && `?${search}`}`;
  }

  async #call<Value>(method: string, route: string, call: Call<Value> = {}): Promise<Value> {
    const { body, gzip, watch, idempotencyKey, wait = watch?.wait } = call;
    const init = {
      method,
      headers: {
        ...this.#authorization(),
        ...(body !== undefined && { "content-type": "application/json" }),
        ...(gzip && { "content-type": "application/gzip" }),
        ...(idempotencyKey !== undefined && { "idempotency-key": idempotencyKey }),
        ...(watch?.last && { "if-none-match": watch.last.tag }),
      },
      body: body === undefined ? gzip : JSON.stringify(body),
      signal: AbortSignal.timeout(
        Math.ceil((wait ?? 0) * 1000) + (method === "GET" ? ANSWER_TIMEOUT_MS : WRITE_TIMEOUT_MS),
      ),
    };
    const fail = (error: unknown): Promise<never> => Promise.reject(noAnswer(error, init.signal.aborted));
    const answer = await this.#fetch(this.#urlOf(route, { ...call.query, wait }), init).catch(fail);
    const { status, headers } = answer;
    const bytes = await answer.arrayBuffer().catch(fail);
    if (status === 304 && watch?.last) return watch.last.value;
    const value = parseAnswer<Value>(status, headers.get("content-type") ?? "", bytes);
    const tag = headers.get("etag");
    if (watch && tag) watch.last = { tag, value };
    return value;
  }
}
