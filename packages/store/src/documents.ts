import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, type Reply, StoreUnavailableError } from "./connection.ts";
import type { Wake } from "./work-item.ts";
import { keys } from "./keys.ts";
import { applyDelta, type Collection, type Delta, deltaFunction, type Listing, type Version } from "./listing.ts";
import { script } from "./script.ts";
import { Transaction } from "./transaction.ts";

/** A small collection is read with all its ids, which costs less than a second call after a deletion. */
const IDS_SENT_UP_TO = 50;

type Read =
  { name: string; id: string } | { name: string; epoch?: string; since: number; size?: number; withIds: boolean };
type DocumentAnswer = [version: number, text?: string];
type ListAnswer = [Delta, ids?: string[]];

const readScript = script<Read[], (DocumentAnswer | ListAnswer)[]>(`${deltaFunction}
  local function document(read)
    local version = redis.call('ZSCORE', '${keys.index("")}' .. read.name, read.id)
    if not version then return { 0 } end
    return { tonumber(version), redis.call('HGET', '${keys.documents("")}' .. read.name, read.id) }
  end
  local function list(read)
    local since = read.epoch == epoch and read.since or 0
    local isCurrent = since == tonumber(redis.call('HGET', '${keys.versions}', read.name))
    if isCurrent then return { { since, read.size, {} } } end
    if not read.withIds then return { delta(read.name, since) } end
    return { delta(read.name, since), redis.call('HKEYS', '${keys.documents("")}' .. read.name) }
  end
  local answers = {}
  for i, read in ipairs(input) do answers[i] = read.id and document(read) or list(read) end
  return answers`);

const MAX_ATTEMPTS = 50;
/** A cached collection that is not read for this long is dropped, since it may have been deleted. */
const FORGET_UNREAD_MS = 300_000;

export class Documents {
  readonly #connection: Connection;
  readonly #onWake: (wakes: Wake[]) => void;
  readonly #cache = new Map<string, Listing<unknown>>();
  #batch: { reads: Read[]; reply: Promise<Reply<unknown[]>> } | undefined;
  #recent = { since: performance.now(), names: new Set<string>() };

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

  /** Reads no documents, which may be large. */
  ids(collection: Collection<unknown>): Promise<string[]> {
    return this.#connection.call((redis) => redis.hkeys(keys.documents(collection.name)));
  }

  async getVersioned<Document>({ name }: Collection<Document>, id: string): Promise<Version & { document?: Document }> {
    const { answer, epoch } = await this.#read<DocumentAnswer>({ name, id });
    const [version, text] = answer;
    return { epoch, version, document: text === undefined ? undefined : (JSON.parse(text) as Document) };
  }

  async listVersioned<Document>(collection: Collection<Document>): Promise<Listing<Document>> {
    const { name, cached } = collection;
    const known = this.#cached(collection);
    for (let withIds = known !== undefined && known.documents.size <= IDS_SENT_UP_TO; ; withIds = true) {
      const request = { name, epoch: known?.epoch, since: known?.version ?? 0, size: known?.documents.size, withIds };
      const { answer, epoch } = await this.#read<ListAnswer>(request);
      const listing = applyDelta(known, epoch, ...answer);
      if (!listing && !withIds) continue;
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

  /** Reads that are begun together go in one call, since the call costs more than the read. */
  async #read<Answer>(read: Read): Promise<{ answer: Answer; epoch: string }> {
    const { reads, reply } = (this.#batch ??= {
      reads: [],
      reply: Promise.resolve().then(() => {
        const all = this.#batch!.reads;
        this.#batch = undefined;
        return this.#connection.run(readScript, all);
      }),
    });
    const index = reads.push(read) - 1;
    const { output, position } = await reply;
    return { answer: output[index] as Answer, epoch: position.epoch };
  }

  #cached<Document>({ name, cached }: Collection<Document>): Listing<Document> | undefined {
    if (!cached) return undefined;
    if (performance.now() - this.#recent.since > FORGET_UNREAD_MS) {
      for (const other of this.#cache.keys()) if (!this.#recent.names.has(other)) this.#cache.delete(other);
      this.#recent = { since: performance.now(), names: new Set() };
    }
    this.#recent.names.add(name);
    return this.#cache.get(name) as Listing<Document> | undefined;
  }
}
