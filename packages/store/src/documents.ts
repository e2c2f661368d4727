import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, StoreUnavailableError } from "./connection.ts";
import type { Wake } from "./job.ts";
import { keys } from "./keys.ts";
import { script } from "./script.ts";
import { Transaction } from "./transaction.ts";

/** A named set of JSON documents. A document's version is the sequence number of its last write. */
export interface Collection<Document> {
  name: string;
  /** Whether each change is published, for those who follow it. */
  announced?: boolean;
  /** Whether readers keep it in memory and fetch only what changed. Its documents must not be modified. */
  cached?: boolean;
  /** Never set: it carries the type. */
  type?: Document;
}

export interface Listing<Document> {
  epoch: string;
  version: number;
  documents: ReadonlyMap<string, Document>;
}

/** The collection's version, its size, and the ids and texts of the documents written after `since`. */
export type Delta = [version: number, size: number, changed: string[]];

export const deltaFunction = `
  local function delta(name, since)
    local index, changed = '${keys.index("")}' .. name, {}
    for _, id in ipairs(redis.call('ZRANGEBYSCORE', index, '(' .. whole(since), '+inf')) do
      changed[#changed + 1] = id
      changed[#changed + 1] = redis.call('HGET', '${keys.documents("")}' .. name, id)
    end
    return { tonumber(redis.call('HGET', '${keys.versions}', name)) or 0, redis.call('ZCARD', index), changed }
  end`;

/** Returns nothing if a document was deleted meanwhile, which only a full read can show. */
export function applyDelta<Document>(
  known: Listing<Document> | undefined,
  epoch: string,
  [version, size, changed]: Delta,
): Listing<Document> | undefined {
  const base = known?.epoch === epoch ? known : undefined;
  if (base?.version === version) return base;
  const documents = new Map(base?.documents);
  for (let i = 0; i < changed.length; i += 2) documents.set(changed[i]!, JSON.parse(changed[i + 1]!) as Document);
  return documents.size === size ? { epoch, version, documents } : undefined;
}

const listScript = script<{ name: string; epoch?: string; since: number }, Delta>(`${deltaFunction}
  return delta(input.name, input.epoch == epoch and input.since or 0)`);

const getScript = script<{ name: string; id: string }, [version: number, text?: string]>(`
  local version = redis.call('ZSCORE', '${keys.index("")}' .. input.name, input.id)
  if not version then return { 0 } end
  return { tonumber(version), redis.call('HGET', '${keys.documents("")}' .. input.name, input.id) }`);

const MAX_ATTEMPTS = 50;

export class Documents {
  readonly #connection: Connection;
  readonly #onWake: (wakes: Wake[]) => void;
  readonly #cache = new Map<string, Listing<unknown>>();

  constructor(connection: Connection, onWake: (wakes: Wake[]) => void = () => {}) {
    this.#connection = connection;
    this.#onWake = onWake;
  }

  async get<Document>(collection: Collection<Document>, id: string): Promise<Document | undefined> {
    return (await this.getVersioned(collection, id)).document;
  }

  async list<Document>(collection: Collection<Document>): Promise<Document[]> {
    return [...(await this.listVersioned(collection)).documents.values()];
  }

  /** The names alone, for a collection whose documents are large. */
  ids(collection: Collection<unknown>): Promise<string[]> {
    return this.#connection.call((redis) => redis.hkeys(keys.documents(collection.name)));
  }

  async getVersioned<Document>(
    { name }: Collection<Document>,
    id: string,
  ): Promise<{ epoch: string; version: number; document?: Document }> {
    const { output, position } = await this.#connection.run(getScript, { name, id });
    const [version, text] = output;
    return {
      epoch: position.epoch,
      version,
      document: text === undefined ? undefined : (JSON.parse(text) as Document),
    };
  }

  async listVersioned<Document>({ name, cached }: Collection<Document>): Promise<Listing<Document>> {
    for (let known = this.#cache.get(name) as Listing<Document> | undefined; ; known = undefined) {
      const request = { name, epoch: known?.epoch, since: known?.version ?? 0 };
      const { output, position } = await this.#connection.run(listScript, request);
      const listing = applyDelta(known, position.epoch, output);
      if (!listing && known) continue;
      if (!listing) throw new Error(`The collection ${name} in Redis does not match its index.`);
      if (cached && listing.documents.size > 0) this.#cache.set(name, listing);
      else this.#cache.delete(name);
      return listing;
    }
  }

  /** Runs `work` and commits its writes, again and again until nothing that it read has changed meanwhile. */
  async transact<Result>(work: (transaction: Transaction) => Promise<Result> | Result): Promise<Result> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const transaction = new Transaction(this);
      const result = await work(transaction);
      if (await transaction.commit(this.#connection)) {
        this.#onWake(transaction.wakes);
        return result;
      }
      if (attempt > 2) await sleep(Math.random() * attempt * 2);
    }
    throw new StoreUnavailableError("The state kept changing under this write. Try again.");
  }
}
