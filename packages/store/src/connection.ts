import { randomBytes } from "node:crypto";
import type { Position } from "@baton/core";
import { FixableError } from "@baton/core/edge";
import { Redis, type RedisOptions } from "ioredis";
import { Clock } from "./clock.ts";
import { checkDisk } from "./disk.ts";
import { explainUnavailable, type Explanation, isBadCommand, isDenied } from "./redis-errors.ts";
import { judgeRedisVersion } from "./redis-version.ts";
import { type Script, script } from "./script.ts";
import { withServerNames } from "./server-names.ts";
import { describeRedis, type Log, parseRedisUrl } from "./settings.ts";

const REPLY_TIMEOUT_MS = 3000;
const REPLICA_WAIT_MS = 500;
const INSPECT_EVERY_MS = 5000;

/** Redis did not answer. A write that ends so may still have happened. */
export class StoreUnavailableError extends FixableError {}

export interface Reply<Output> {
  output: Output;
  position: Position;
  generation: string;
}

const checkPositionsScript = script<Position[], number[]>(`
  local known = {}
  for i, position in ipairs(input) do known[i] = checkPosition(position) and 1 or 0 end
  return known`);

const reconnecting = {
  retryStrategy: (attempt: number): number => Math.min(attempt * 50, 500),
  sentinelRetryStrategy: (attempt: number): number => Math.min(attempt * 50, 500),
  // A demoted master still answers, but only to refuse writes.
  reconnectOnError: (error: Error): boolean => error.message.includes("READONLY"),
  connectTimeout: 2000,
  keepAlive: 5000,
};

function refusalOf(version: string | undefined, policy = "noeviction"): Explanation | undefined {
  const verdict = version === undefined ? undefined : judgeRedisVersion(version);
  if (verdict?.level === "problem") return [verdict.message, verdict.fix];
  if (policy === "noeviction") return undefined;
  return [`Redis may evict Baton's state (maxmemory-policy is ${policy}).`, "Set it to noeviction."];
}

/** The connection to Redis for state: it fails at once while Redis is away, and never sends a command twice. */
export class Connection {
  /** The store's generation in the last reply. */
  generation = "";
  epoch = "";
  /** The latest position known to be stored in Redis, and on a replica if there is one. */
  seen: Position | undefined;

  /** The data folder, if Redis is on this host and so may keep its files there. */
  readonly localFolder: string | undefined;

  readonly #options: RedisOptions;
  readonly #log: Log;
  readonly #redis: Redis;
  readonly #clock = new Clock();
  readonly #extras: Redis[] = [];
  readonly #nonce = randomBytes(4).toString("hex");
  readonly #inspection: NodeJS.Timeout;
  readonly #readyListeners: (() => void)[] = [];
  #process: string | undefined;
  #problem: Explanation | undefined;
  #hasReplicas = false;

  constructor(redisUrl: string, log: Log, dataDir?: string) {
    this.#options = withServerNames(parseRedisUrl(redisUrl));
    this.localFolder = this.#options.path ? dataDir : undefined;
    this.#log = log;
    this.#redis = new Redis({
      ...this.#options,
      ...reconnecting,
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      maxRetriesPerRequest: 0,
      commandTimeout: REPLY_TIMEOUT_MS,
      socketTimeout: REPLY_TIMEOUT_MS,
    });
    this.#redis.on("ready", () => void this.#inspect());
    this.#redis.on("close", () => (this.#process = undefined));
    this.#redis.on("error", (error: Error) => this.#logOnce(this.#unreachable(error)));
    this.#inspection = setInterval(() => void this.#inspect(), INSPECT_EVERY_MS).unref();
  }

  get ready(): boolean {
    return this.#process !== undefined;
  }

  /** This host's address on the way to Redis, if that is over TCP. */
  get localAddress(): string | undefined {
    return this.ready ? this.#redis.stream.localAddress : undefined;
  }

  /** The time on Redis's clock. */
  now(): number {
    return this.#clock.now();
  }

  onReady(listener: () => void): void {
    this.#readyListeners.push(listener);
  }

  async run<Input, Output>(code: Script<Input, Output>, input: Input): Promise<Reply<Output>> {
    const caller = JSON.stringify({ process: this.#process, nonce: this.#nonce, seen: this.seen });
    const argument = JSON.stringify(input);
    const askedAt = performance.now();
    const raw = await this.call((redis) =>
      redis.evalsha(code.sha, 0, caller, argument).catch((error: Error) => {
        if (!error.message.startsWith("NOSCRIPT")) throw error;
        return redis.eval(code.source, 0, caller, argument);
      }),
    );
    const [store, epoch, sequence, generation, now, output] = raw as [string, string, number, string, number, Output];
    const position = { store, epoch, sequence };
    this.#clock.adjust(now, askedAt);
    this.generation = generation;
    this.epoch = epoch;
    if (!this.#hasReplicas) this.seen = position;
    return { output, position, generation };
  }

  /** Lets a replica catch up before anyone acts on a write, so that a failover rewinds nothing. */
  async replicate(position: Position): Promise<void> {
    if (!this.#hasReplicas) return;
    await this.call((redis) => redis.wait(1, REPLICA_WAIT_MS));
    this.seen = position;
  }

  /** Says which positions the store knows. An unknown one with its own id proves lost writes: see script.ts. */
  async checkPositions(positions: Position[]): Promise<boolean[]> {
    return (await this.run(checkPositionsScript, positions)).output.map(Boolean);
  }

  async call<Result>(command: (redis: Redis) => Promise<Result>): Promise<Result> {
    if (!this.ready)
      throw new StoreUnavailableError(...(this.#problem ?? this.#unreachable({ message: "not connected" })));
    try {
      return await command(this.#redis);
    } catch (error) {
      if (isBadCommand(error as Error)) throw error;
      const problem = this.#unreachable(error as Error);
      // Callers retry silently, but a missing permission needs a person, so log it.
      if (isDenied(error as Error)) this.#logOnce(problem);
      throw new StoreUnavailableError(...problem);
    }
  }

  /** Opens another connection, whose commands wait until Redis is back: for BullMQ and for subscriptions. */
  openPersistent(): Redis {
    const redis = new Redis({ ...this.#options, ...reconnecting, maxRetriesPerRequest: null });
    // The main connection logs the same errors.
    redis.on("error", () => {});
    this.#extras.push(redis);
    return redis;
  }

  /** Messages are hints: none is replayed after an outage, so every listener also looks on a timer. */
  subscribe(channel: string, listener: (message: string) => void): void {
    const redis = this.openPersistent();
    redis.on("message", (_channel: string, message: string) => listener(message));
    redis.subscribe(channel).catch(() => {});
    // After a failover the old master may be silent, not closed.
    this.onReady(() => redis.status === "ready" && this.#options.sentinels && redis.disconnect(true));
  }

  close(): void {
    clearInterval(this.#inspection);
    for (const redis of [this.#redis, ...this.#extras]) redis.disconnect();
  }

  async #inspect(): Promise<void> {
    if (this.#redis.status !== "ready") return;
    const info = await this.#redis.info().catch((error: Error) => {
      // Only INFO tells one run of Redis from the next, which is how lost writes are noticed.
      if (isDenied(error)) this.#logOnce(this.#unreachable(error));
      return undefined;
    });
    if (info === undefined) return;
    const field = (name: string): string | undefined => new RegExp(`^${name}:(.*?)\r?$`, "m").exec(info)?.[1];
    const refusal = refusalOf(field("redis_version"), field("maxmemory_policy"));
    if (refusal) {
      this.#process = undefined;
      this.#logOnce(refusal);
      return;
    }
    this.#hasReplicas = /^slave\d+:.*state=online/m.test(info);
    if (this.ready) return;
    this.#process = field("run_id") ?? "unknown";
    this.#problem = undefined;
    this.#log.info(`Connected to Redis at ${describeRedis(this.#options)}.`);
    if (field("aof_enabled") === "0") {
      this.#log.warn("Redis does not persist every write, so its restart would halt all stacks. Set appendonly yes.");
    }
    for (const listener of this.#readyListeners) listener();
  }

  #unreachable(cause: Pick<Error, "message">): Explanation {
    const disk = this.localFolder ? checkDisk(this.localFolder) : undefined;
    return disk?.level === "problem" ? [disk.message, disk.fix] : explainUnavailable(this.#options, cause);
  }

  #logOnce(problem: Explanation): void {
    if (problem.join(" ") !== this.#problem?.join(" ")) this.#log.error(problem.join(" "));
    this.#problem = problem;
  }
}
