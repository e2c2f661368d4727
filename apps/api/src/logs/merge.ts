const BATCH = 500;

/** Merges sources that are each in time order, holding one batch of each. */
export async function* mergeByTime<Item extends { at: string }>(
  sources: AsyncIterator<Item[]>[],
): AsyncGenerator<Item[]> {
  const nextOf = async (source: AsyncIterator<Item[]>): Promise<Item[]> => {
    for (let next = await source.next(); !next.done; next = await source.next()) {
      if (next.value.length > 0) return next.value.toReversed();
    }
    return [];
  };
  const all = await Promise.all(sources.map(async (source) => ({ source, unread: await nextOf(source) })));
  let heads = all.filter(({ unread }) => unread.length > 0);
  let merged: Item[] = [];
  while (heads.length > 0) {
    const first = heads.reduce((a, b) => (b.unread.at(-1)!.at < a.unread.at(-1)!.at ? b : a));
    if (merged.push(first.unread.pop()!) >= BATCH) {
      yield merged;
      merged = [];
    }
    if (first.unread.length === 0) first.unread = await nextOf(first.source);
    if (first.unread.length === 0) heads = heads.filter((head) => head !== first);
  }
  if (merged.length > 0) yield merged;
}
