import type { DocumentWrite } from "../world.ts";

const DOCUMENTS = "baton:documents:";

type Hash = Map<string, string>;
type Scores = Map<string, number>;
type Stream = [id: string, fields: string[]][];
type Word = string | number;

export interface Contents {
  values: Map<string, Hash | Scores | Set<string> | Stream | string>;
  /** Keys that would expire. No history lasts that long. */
  expiring: Set<string>;
}

function inRange(min: Word, max: Word): (score: number) => boolean {
  const bound = (word: Word, inward: number): number => {
    if (typeof word === "number") return word;
    if (word.endsWith("inf")) return word === "-inf" ? -Infinity : Infinity;
    // Every score is a whole number.
    return word.startsWith("(") ? Number(word.slice(1)) + inward : Number(word);
  };
  const [low, high] = [bound(min, 1), bound(max, -1)];
  return (score) => score >= low && score <= high;
}

function compareIds(a: string, b: string): number {
  const [[timeA = 0, countA = 0], [timeB = 0, countB = 0]] = [a.split("-").map(Number), b.split("-").map(Number)];
  return timeA - timeB || countA - countB;
}

/** The Redis commands that the store uses, each a method of its name. As in Lua, `false` is a missing value. */
export class Keyspace {
  contents: Contents = { values: new Map(), expiring: new Set() };
  /** Since they were last taken. */
  writes: DocumentWrite[] = [];
  readonly #now: () => number;
  readonly #publish: (channel: string, message: string) => void;

  constructor(now: () => number, publish: (channel: string, message: string) => void) {
    this.#now = now;
    this.#publish = publish;
  }

  TIME(): Word[] {
    const now = this.#now();
    return [Math.floor(now / 1000), Math.floor((now % 1000) * 1000)];
  }

  PUBLISH(channel: string, message: string): number {
    this.#publish(channel, message);
    return 0;
  }

  EXISTS(key: string): number {
    return Number(this.contents.values.has(key));
  }

  DEL(key: string): number {
    this.contents.expiring.delete(key);
    return Number(this.contents.values.delete(key));
  }

  PEXPIRE(key: string): number {
    if (this.EXISTS(key)) this.contents.expiring.add(key);
    return this.EXISTS(key);
  }

  PERSIST(key: string): number {
    return Number(this.contents.expiring.delete(key));
  }

  GET(key: string): string | false {
    return this.#read<string>(key) ?? false;
  }

  SET(key: string, value: Word, option?: string): string {
    this.contents.values.set(key, `${value}`);
    if (option === "PX") this.PEXPIRE(key);
    return "OK";
  }

  HGET(key: string, field: string): string | false {
    return this.#read<Hash>(key)?.get(field) ?? false;
  }

  HMGET(key: string, ...fields: string[]): (string | false)[] {
    const hash = this.#read<Hash>(key);
    return fields.map((field) => hash?.get(field) ?? false);
  }

  HEXISTS(key: string, field: string): number {
    return Number(this.HGET(key, field) !== false);
  }

  HKEYS(key: string): string[] {
    return [...(this.#read<Hash>(key)?.keys() ?? [])];
  }

  HVALS(key: string): string[] {
    return [...(this.#read<Hash>(key)?.values() ?? [])];
  }

  HGETALL(key: string): string[] {
    const all: string[] = [];
    this.#read<Hash>(key)?.forEach((value, field) => all.push(field, value));
    return all;
  }

  HSET(key: string, ...pairs: Word[]): number {
    const hash = this.#read<Hash>(key) ?? this.#create<Hash>(key, new Map());
    const before = hash.size;
    for (let i = 0; i < pairs.length; i += 2) hash.set(`${pairs[i]}`, `${pairs[i + 1]}`);
    this.#noteWrite(key, `${pairs[0]}`, `${pairs[1]}`);
    return hash.size - before;
  }

  HSETNX(key: string, field: string, value: Word): number {
    return this.HEXISTS(key, field) ? 0 : this.HSET(key, field, value);
  }

  HINCRBY(key: string, field: string, step: Word): number {
    const value = Number(this.HGET(key, field)) + Number(step);
    this.HSET(key, field, value);
    return value;
  }

  HDEL(key: string, field: string): number {
    this.#noteWrite(key, field, undefined);
    return this.#remove(key, field);
  }

  ZADD(key: string, ...words: Word[]): number {
    const scores = this.#read<Scores>(key) ?? this.#create<Scores>(key, new Map());
    const [score, member] = [Number(words.at(-2)), `${words.at(-1)}`];
    const before = scores.get(member);
    if (words.length > 2) throw new Error(`The simulation lacks ZADD ${words[0]}. Redis 6.0 has no LT or GT either.`);
    scores.set(member, score);
    return Number(before === undefined);
  }

  ZREM(key: string, member: string): number {
    return this.#remove(key, member);
  }

  ZSCORE(key: string, member: string): string | false {
    return this.#read<Scores>(key)?.get(member)?.toString() ?? false;
  }

  ZCARD(key: string): number {
    return this.#read<Scores>(key)?.size ?? 0;
  }

  ZCOUNT(key: string, min: Word, max: Word): number {
    return this.ZRANGEBYSCORE(key, min, max).length;
  }

  ZRANGEBYSCORE(key: string, min: Word, max: Word, limit?: "LIMIT", offset = 0, count = Infinity): string[] {
    const scores = this.#read<Scores>(key);
    if (!scores) return [];
    const fits = inRange(min, max);
    const members: string[] = [];
    scores.forEach((score, member) => fits(score) && members.push(member));
    if (members.length > 1) members.sort((a, b) => scores.get(a)! - scores.get(b)! || (a < b ? -1 : 1));
    return limit ? members.slice(offset, offset + count) : members;
  }

  ZRANGE(key: string, first: number, last: number, withScores?: "WITHSCORES"): Word[] {
    const members = this.ZRANGEBYSCORE(key, -Infinity, Infinity).slice(first, last + 1 || undefined);
    return withScores ? members.flatMap((member) => [member, `${this.ZSCORE(key, member)}`]) : members;
  }

  ZREMRANGEBYSCORE(key: string, min: Word, max: Word): number {
    return this.ZRANGEBYSCORE(key, min, max).filter((member) => this.ZREM(key, member)).length;
  }

  SADD(key: string, member: string): number {
    const set = this.#read<Set<string>>(key) ?? this.#create(key, new Set<string>());
    return -set.size + set.add(member).size;
  }

  SPOP(key: string, count: number): string[] {
    return [...(this.#read<Set<string>>(key) ?? [])].slice(0, count).filter((member) => this.#remove(key, member));
  }

  XADD(key: string, _maxLength: "MAXLEN", limit: number, _id: "*", ...fields: string[]): string {
    const stream = this.#read<Stream>(key) ?? this.#create<Stream>(key, []);
    const [time, count] = (stream.at(-1)?.[0] ?? "0-0").split("-").map(Number);
    const now = Math.floor(this.#now());
    const id = `${now}-${now === time ? count! + 1 : 0}`;
    if (stream.push([id, fields]) > limit) stream.shift();
    return id;
  }

  XRANGE(key: string, from: string, _to: "+", _count: "COUNT", limit: number): Stream {
    const stream = this.#read<Stream>(key) ?? [];
    if (from.startsWith("(")) throw new Error("Redis 6.0 has no exclusive XRANGE.");
    return stream.filter(([id]) => from === "-" || compareIds(id, from) >= 0).slice(0, limit);
  }

  #read<Value>(key: string): Value | undefined {
    return this.contents.values.get(key) as Value | undefined;
  }

  #create<Value extends Hash | Scores | Set<string> | Stream>(key: string, value: Value): Value {
    this.contents.values.set(key, value);
    return value;
  }

  #remove(key: string, member: string): number {
    const members = this.#read<Set<string>>(key);
    if (!members?.delete(member)) return 0;
    if (members.size === 0) this.DEL(key);
    return 1;
  }

  #noteWrite(key: string, id: string, text: string | undefined): void {
    if (key.startsWith(DOCUMENTS)) this.writes.push({ collection: key.slice(DOCUMENTS.length), id, text });
  }
}
