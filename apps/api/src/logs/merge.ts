const BATCH = 500;

/** Batches in time order. None of its items is before `from`. */
export interface Source<Item> {
  from: string;
  batches: AsyncIterator<Item[]>;
}

/** Merges sources by time. It holds one batch of each, and begins to read one only when its `from` has come. */
export async function* mergeByTime<Item extends { at: string }>(sources: Source<Item>[]): AsyncGenerator<Item[]> {
  const nextOf = async (source: AsyncIterator<Item[]>): Promise<Item[]> => {
    for (let next = await source.next(); !next.done; next = await source.next()) {
      if (next.value.length > 0) return next.value.toReversed();
    }
    return [];
  };
  const unopened = sources.toSorted((a, b) => Number(a.from < b.from) - Number(a.from > b.from));
  let heads: { batches: AsyncIterator<Item[]>; unread: Item[] }[] = [];
  let merged: Item[] = [];
  while (heads.length + unopened.length > 0) {
    const first = heads[0] && heads.reduce((a, b) => (b.unread.at(-1)!.at < a.unread.at(-1)!.at ? b : a));
    const from = unopened.at(-1)?.from;
    if (!first || (from !== undefined && from <= first.unread.at(-1)!.at)) {
      const due = unopened.splice(unopened.findIndex((source) => source.from === from));
      const opened = await Promise.all(due.map(async ({ batches }) => ({ batches, unread: await nextOf(batches) })));
      heads.push(...opened.filter(({ unread }) => unread.length > 0));
      continue;
    }
    if (merged.push(first.unread.pop()!) >= BATCH) {
      yield merged;
      merged = [];
    }
    if (first.unread.length === 0) first.unread = await nextOf(first.batches);
    if (first.unread.length === 0) heads = heads.filter((head) => head !== first);
  }
  if (merged.length > 0) yield merged;
}
