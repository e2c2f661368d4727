import { eventsOf, stacks, type Store } from "@baton/store";
import type { Event, EventPage } from "../schemas/resources.ts";
import { naturally, timeOf } from "./basics.ts";
import { nodeNamer } from "./tasks.ts";

/** Long enough for a follower to ask again, and so to get a removed stack's last events. */
const REMEMBER_STACK_MS = 120_000;

interface Row {
  cursor: string;
  event: Event;
}

async function readRows(store: Store, stack: string, after: string): Promise<Row[]> {
  const rows = await store.journals.read(eventsOf(stack), after);
  if (rows.length === 0) return [];
  const nameOf = await nodeNamer(store);
  return rows.map(({ cursor, entry: { at, kind, message, service, slot, task } }) => ({
    cursor,
    event: { at: timeOf(at), stack, kind, message, service, slot: slot && nameOf(slot), task },
  }));
}

const pageOf = (rows: Row[], after: string): EventPage => ({
  events: rows.map(({ event }) => event),
  cursor: rows.at(-1)?.cursor ?? after,
});

export async function stackEvents(store: Store, stack: string, after: string): Promise<EventPage> {
  return pageOf(await readRows(store, stack, after), after);
}

/** Merges every stack's journal under one cursor. */
export class AllEvents {
  readonly #store: Store;
  readonly #lastSeen = new Map<string, number>();

  constructor(store: Store) {
    this.#store = store;
  }

  async read(after: string): Promise<EventPage> {
    // Journals are read one by one. Events written meanwhile go on the next page, or the cursor could skip some.
    const horizon = this.#store.now();
    for (const name of await this.#store.documents.ids(stacks)) this.#lastSeen.set(name, horizon);
    for (const [name, at] of this.#lastSeen) if (horizon - at > REMEMBER_STACK_MS) this.#lastSeen.delete(name);
    const journals = await Promise.all([...this.#lastSeen.keys()].map((name) => readRows(this.#store, name, after)));
    const rows = journals
      .flat()
      .filter(({ cursor }) => Number.parseInt(cursor) < horizon)
      .toSorted((a, b) => naturally(a.cursor, b.cursor));
    return pageOf(rows, after);
  }
}
