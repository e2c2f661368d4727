import { createHash } from "node:crypto";
import { ORIGIN } from "../clock.ts";
import type { Process } from "../process.ts";
import type { World } from "../world.ts";
import { Broker } from "./broker.ts";
import { type Contents, Keyspace } from "./keyspace.ts";
import { compileLua, type LuaScript, type RedisCall } from "./lua.ts";

export interface RedisClient {
  readonly owner: Process;
  /** Called whenever the server may have come within reach, or left it. */
  reconsider(): void;
  hear(channel: string, message: string): void;
}

const LEASE_MS = 9999;

const compiled = new Map<string, { sha: string; script: LuaScript }>();

const replyError = (message: string): Error => Object.assign(new Error(message), { name: "ReplyError" });

/** Redis cuts numbers to whole ones, and a list at its first nil. */
function toReply(value: unknown): unknown {
  if (typeof value === "string") return value;
  if (typeof value === "number") return Math.trunc(value);
  if (!Array.isArray(value)) return value === true ? 1 : null;
  const items: unknown[] = [];
  for (let i = 0; value[i] !== undefined; i++) items.push(toReply(value[i]));
  return items;
}

export class RedisServer {
  readonly keyspace: Keyspace;
  readonly broker: Broker;
  readonly clients = new Set<RedisClient>();
  /** Counts its starts. */
  run = 1;
  /** Unset while it is down. */
  upSince: number | undefined = 0;
  readonly #world: World;
  readonly #scripts = new Map<string, LuaScript>();
  readonly #call: RedisCall;
  readonly #pastRuns: { from: number; to: number }[] = [];

  constructor(world: World) {
    this.#world = world;
    this.broker = new Broker(world);
    this.keyspace = new Keyspace(
      () => ORIGIN + world.clock.now,
      (channel, message) => this.clients.forEach((client) => client.hear(channel, message)),
    );
    const commands = this.keyspace as unknown as Record<string, (...args: unknown[]) => unknown>;
    this.#call = (command, ...args) => {
      if (!commands[command]) throw new Error(`The simulation lacks ${command}. Add it to redis/keyspace.ts.`);
      return commands[command](...args);
    };
  }

  get sequence(): number {
    return Number(this.keyspace.HGET("baton:meta", "sequence"));
  }

  isReachedBy({ isAlive, isCutFromRedis, machine }: Process): boolean {
    return this.upSince !== undefined && isAlive && !isCutFromRedis && !machine?.isCutOff;
  }

  hearFrom(process: Process): void {
    if (this.hasLapsed(process)) process.lapsedAt = this.#world.clock.now;
    process.heardByRedisAt = this.#world.clock.now;
    process.sequence = this.sequence;
  }

  /** Whether Redis has been there for a whole lease period without hearing from this process. */
  hasLapsed({ heardByRedisAt }: Process): boolean {
    const { now } = this.#world.clock;
    if (now - heardByRedisAt < LEASE_MS) return false;
    const runs = [...this.#pastRuns, { from: this.upSince ?? now, to: now }];
    return runs.some(({ from, to }) => to - Math.max(from, heardByRedisAt) >= LEASE_MS);
  }

  command(name: string, args: unknown[]): unknown {
    return toReply(this.#call(name.toUpperCase(), ...args));
  }

  load(source: string): string {
    if (!compiled.has(source)) {
      compiled.set(source, { sha: createHash("sha1").update(source).digest("hex"), script: compileLua(source) });
    }
    const { sha, script } = compiled.get(source)!;
    this.#scripts.set(sha, script);
    return sha;
  }

  evaluate(sha: string, argv: string[]): unknown {
    const script = this.#scripts.get(sha);
    if (!script) throw replyError("NOSCRIPT No matching script.");
    try {
      const reply = toReply(script(this.#call, argv));
      if (this.keyspace.writes.length > 0) {
        const writes = this.keyspace.writes.splice(0);
        this.#world.observer?.committed(writes);
      }
      return reply;
    } catch (error) {
      this.#world.fail("error", `in a script or the checker: ${(error as Error).stack}`);
      throw replyError((error as Error).message);
    }
  }

  stop(): void {
    this.#pastRuns.push({ from: this.upSince!, to: this.#world.clock.now });
    this.upSince = undefined;
    this.#scripts.clear();
    this.reconsider();
  }

  start(): void {
    this.run++;
    this.upSince = this.#world.clock.now;
    this.reconsider();
  }

  snapshot(): Contents {
    return structuredClone(this.keyspace.contents);
  }

  /** With nothing to restore, this is FLUSHALL. */
  restore(contents: Contents = { values: new Map(), expiring: new Set() }): void {
    this.keyspace.contents = contents;
    this.broker.forgetJobs();
  }

  reconsider(): void {
    for (const client of this.clients) client.reconsider();
    this.broker.deliverAll();
  }
}
