import type { Connection } from "./connection.ts";
import { keys } from "./keys.ts";

/** A list that only grows at its end and forgets all but its newest `limit` entries. */
export interface Journal<Entry> {
  name: string;
  limit: number;
  /** Never set. It only gives the compiler the type. */
  type?: Entry;
}

/** A value that is written once and expires. */
export interface Note<Value> {
  name: string;
  lifeMs: number;
  /** Never set. It only gives the compiler the type. */
  type?: Value;
}

export class Journals {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Oldest first. `after` is the `cursor` of an entry, or a time in milliseconds. */
  async read<Entry>({ name, limit }: Journal<Entry>, after?: string): Promise<{ cursor: string; entry: Entry }[]> {
    const rows = await this.#connection.call((redis) =>
      redis.xrange(keys.journal(name), after ?? "-", "+", "COUNT", limit),
    );
    // Redis 6.0 has no exclusive ranges.
    return rows
      .filter(([cursor]) => cursor !== after && cursor !== `${after}-0`)
      .map(([cursor, [, text]]) => ({ cursor, entry: JSON.parse(text!) as Entry }));
  }

  async readNote<Value>({ name }: Note<Value>): Promise<Value | undefined> {
    const text = await this.#connection.call((redis) => redis.get(keys.note(name)));
    return text === null ? undefined : (JSON.parse(text) as Value);
  }
}
