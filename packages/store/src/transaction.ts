import { type Connection, StoreUnavailableError } from "./connection.ts";
import type { Collection, Listing, Version } from "./listing.ts";
import { type WorkItem, workKey, type Wake } from "./work-item.ts";
import type { Journal, Note } from "./journal.ts";
import { channels, FORMAT, keys } from "./keys.ts";
import { dueByFunction, script } from "./script.ts";

/** The process that commits also enqueues the work items. In case it dies first, the sweep does so after this long. */
const WAKE_BACKSTOP_MS = 1000;
/** Long enough for those who are following a journal to read its end. */
const JOURNAL_EXPIRY_MS = 3_600_000;

interface Commit {
  epochs: string[];
  /** With no `id`, the version is the whole collection's. `orEarlier` also accepts an older document. */
  checks: { name: string; id?: string; version: number; orEarlier?: boolean }[];
  writes: { name: string; id: string; text?: string; announced?: boolean }[];
  clearing: string[];
  appends: { key: string; text: string; limit: number }[];
  expiring: string[];
  notes: { key: string; text: string; lifeMs: number }[];
  due: string[];
}

/** The one script that changes state. Documents stay text, since Lua's JSON would alter them. */
const commitScript = script<Commit, "done" | "conflict" | "newer">(`${dueByFunction}
  if tonumber(format) > ${FORMAT} then return 'newer' end
  for _, read in ipairs(input.epochs) do
    if read ~= epoch then return 'conflict' end
  end
  for _, check in ipairs(input.checks) do
    local version
    if check.id then version = redis.call('ZSCORE', '${keys.index("")}' .. check.name, check.id)
    else version = redis.call('HGET', '${keys.versions}', check.name) end
    version = tonumber(version) or 0
    local holds = version == check.version or (check.orEarlier and version > 0 and version < check.version)
    if not holds then return 'conflict' end
  end

  sequence = redis.call('HINCRBY', '${keys.meta}', 'sequence', 1)
  local touched = {}
  for _, write in ipairs(input.writes) do
    local documents, index = '${keys.documents("")}' .. write.name, '${keys.index("")}' .. write.name
    if write.text then
      redis.call('HSET', documents, write.id, write.text)
      redis.call('ZADD', index, whole(sequence), write.id)
    else
      redis.call('HDEL', documents, write.id)
      redis.call('ZREM', index, write.id)
    end
    touched[write.name] = write.announced or false
  end
  for name, announced in pairs(touched) do
    -- A followed collection keeps its version when it empties: followers compare it with theirs.
    if announced or redis.call('EXISTS', '${keys.index("")}' .. name) == 1 then
      redis.call('HSET', '${keys.versions}', name, whole(sequence))
    else redis.call('HDEL', '${keys.versions}', name) end
    if announced then redis.call('PUBLISH', '${channels.changed}', name) end
  end
  for _, key in ipairs(input.clearing) do redis.call('DEL', key) end
  for _, entry in ipairs(input.appends) do
    redis.call('XADD', entry.key, 'MAXLEN', entry.limit, '*', 'json', entry.text)
    redis.call('PERSIST', entry.key)
  end
  for _, key in ipairs(input.expiring) do redis.call('PEXPIRE', key, ${JOURNAL_EXPIRY_MS}) end
  for _, note in ipairs(input.notes) do redis.call('SET', note.key, note.text, 'PX', whole(note.lifeMs)) end
  for _, item in ipairs(input.due) do
    dueBy(now + ${WAKE_BACKSTOP_MS}, item)
    redis.call('HDEL', '${keys.running}', item)
  end
  redis.call('PUBLISH', '${channels.committed}', '')
  return 'done'`);

export interface DocumentReader {
  getVersioned<Document>(collection: Collection<Document>, id: string): Promise<Version & { document?: Document }>;
  listVersioned<Document>(collection: Collection<Document>): Promise<Listing<Document>>;
}

/** Writes that happen together, and only if everything read through it is unchanged. */
export class Transaction {
  readonly wakes: Wake[] = [];
  /** Once it has committed: the version of each document that it put. */
  written: Version | undefined;
  readonly #documents: DocumentReader;
  readonly #commit: Commit = {
    epochs: [],
    checks: [],
    writes: [],
    clearing: [],
    appends: [],
    expiring: [],
    notes: [],
    due: [],
  };

  constructor(documents: DocumentReader) {
    this.#documents = documents;
  }

  async get<Document>(collection: Collection<Document>, id: string): Promise<Document | undefined> {
    const { epoch, version, document } = await this.#documents.getVersioned(collection, id);
    this.dependOn(collection, { epoch, version }, id);
    return document;
  }

  async list<Document>(collection: Collection<Document>): Promise<Document[]> {
    const listing = await this.#documents.listVersioned(collection);
    this.dependOn(collection, listing);
    return [...listing.documents.values()];
  }

  /** Makes the commit fail if this collection or document, which was read outside the transaction, has changed. */
  dependOn({ name }: Collection<unknown>, { epoch, version }: Version, id?: string): void {
    if (!this.#commit.epochs.includes(epoch)) this.#commit.epochs.push(epoch);
    this.#commit.checks.push({ name, id, version });
  }

  /** The same for one document of a listing. Changes to the others do not matter. */
  dependOnEntry({ name }: Collection<unknown>, { epoch, version, documents }: Listing<unknown>, id: string): void {
    if (!this.#commit.epochs.includes(epoch)) this.#commit.epochs.push(epoch);
    this.#commit.checks.push({ name, id, version: documents.has(id) ? version : 0, orEarlier: true });
  }

  put<Document>({ name, announced }: Collection<Document>, id: string, document: NoInfer<Document>): void {
    this.#commit.writes.push({ name, id, announced, text: JSON.stringify(document) });
  }

  delete({ name, announced }: Collection<unknown>, id: string): void {
    this.#commit.writes.push({ name, id, announced });
  }

  /** Puts or deletes, unless that would change nothing. Returns whether it wrote. */
  replace<Document>(
    collection: Collection<Document>,
    id: string,
    before: NoInfer<Document> | undefined,
    after: NoInfer<Document> | undefined,
  ): boolean {
    if (before === after || JSON.stringify(before) === JSON.stringify(after)) return false;
    if (after === undefined) this.delete(collection, id);
    else this.put(collection, id, after);
    return true;
  }

  append<Entry>({ name, limit }: Journal<Entry>, entry: NoInfer<Entry>): void {
    this.#commit.appends.push({ key: keys.journal(name), text: JSON.stringify(entry), limit });
  }

  /** Empties a journal, before this transaction's own appends. */
  clear({ name }: Journal<unknown>): void {
    this.#commit.clearing.push(keys.journal(name));
  }

  /** Lets a journal expire, unless something is appended to it again. */
  expire({ name }: Journal<unknown>): void {
    this.#commit.expiring.push(keys.journal(name));
  }

  putNote<Value>({ name, lifeMs }: Note<Value>, value: NoInfer<Value>): void {
    this.#commit.notes.push({ key: keys.note(name), text: JSON.stringify(value), lifeMs });
  }

  wake(item: WorkItem, name?: string): void {
    this.wakes.push({ item, name });
    this.wakeLater(item);
  }

  /** Makes the item due in a second, for a change that is not urgent. An earlier run of it makes that unnecessary. */
  wakeLater(item: WorkItem): void {
    this.#commit.due.push(workKey(item));
  }

  get isEmpty(): boolean {
    const { writes, clearing, appends, expiring, notes, due } = this.#commit;
    return [writes, clearing, appends, expiring, notes, due].every((list) => list.length === 0);
  }

  /** Returns false on a conflict. */
  async commit(connection: Connection): Promise<boolean> {
    if (this.isEmpty) return true;
    const { output, position } = await connection.run(commitScript, this.#commit);
    if (output === "newer") {
      throw new StoreUnavailableError("The state in Redis was written by a newer Baton. Upgrade this one.");
    }
    if (output !== "done") return false;
    await connection.replicate(position);
    this.written = { epoch: position.epoch, version: position.sequence };
    return true;
  }
}
