import { keys } from "./keys.ts";

/** A named set of JSON documents. A document's version is the sequence number of its last write. */
export interface Collection<Document> {
  name: string;
  /** Whether each change is published on `channels.changed`. */
  announced?: boolean;
  /** Whether readers keep it in memory and fetch only what changed. Its documents must not be modified. */
  cached?: boolean;
  /** Never set. It only gives the compiler the type of the documents. */
  type?: Document;
}

export interface Version {
  epoch: string;
  version: number;
}

export interface Listing<Document> extends Version {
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

/** A delta does not name deleted documents. If one was deleted, this needs the remaining `ids`, or returns nothing. */
export function applyDelta<Document>(
  known: Listing<Document> | undefined,
  epoch: string,
  [version, size, changed]: Delta,
  ids?: string[],
): Listing<Document> | undefined {
  const base = known?.epoch === epoch ? known : undefined;
  if (base?.version === version) return base;
  const documents = new Map(base?.documents);
  for (let i = 0; i < changed.length; i += 2) documents.set(changed[i]!, JSON.parse(changed[i + 1]!) as Document);
  if (ids) {
    const left = new Set(ids);
    for (const id of documents.keys()) if (!left.has(id)) documents.delete(id);
  }
  return documents.size === size ? { epoch, version, documents } : undefined;
}
