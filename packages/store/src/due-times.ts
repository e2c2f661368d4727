import { randomUUID } from "node:crypto";
import { nodes } from "./collections.ts";
import type { Connection } from "./connection.ts";
import { type WorkItem, workKey, parseWorkKey } from "./work-item.ts";
import { keys } from "./keys.ts";
import { dueByFunction, script } from "./script.ts";

/** A work item that was handed out and has not finished by then is enqueued again. */
const RETRY_MS = 3000;
const SWEEP_BATCH = 500;

const beginScript = script<{ item: string; token: string }, 0>(`
  redis.call('ZADD', '${keys.due}', whole(now + ${RETRY_MS}), input.item)
  redis.call('HSET', '${keys.running}', input.item, input.token)`);

/** Clears the due time, unless a commit has woken the item during this run: that deletes the token. */
const finishScript = script<{ item: string; token: string; at?: number }, 0>(`${dueByFunction}
  if redis.call('HGET', '${keys.running}', input.item) == input.token then
    redis.call('HDEL', '${keys.running}', input.item)
    redis.call('ZREM', '${keys.due}', input.item)
  end
  if input.at then dueBy(input.at, input.item) end`);

const sweepScript = script<null, [due: string[], next?: string]>(`
  local due = {}
  for _, item in ipairs(redis.call('ZRANGEBYSCORE', '${keys.due}', 0, whole(now), 'LIMIT', 0, ${SWEEP_BATCH})) do
    local node = string.match(item, '^%a+/([^/]+)/') or string.match(item, '^vips/([^/]+)')
    if node and redis.call('HEXISTS', '${keys.documents(nodes.name)}', node) == 0 then
      redis.call('ZREM', '${keys.due}', item)
      redis.call('HDEL', '${keys.running}', item)
    else
      redis.call('ZADD', '${keys.due}', whole(now + ${RETRY_MS}), item)
      due[#due + 1] = item
    end
  end
  return { due, redis.call('ZRANGE', '${keys.due}', 0, 0, 'WITHSCORES')[2] }`);

/** When each work item is due. If a queue loses an item, the sweep finds it here and enqueues it again. */
export class DueTimes {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Runs a handler, which returns when the item is next due, if ever. Should it throw or die, the item is soon due again. */
  async run(item: WorkItem, handler: () => Promise<number | undefined>): Promise<number | undefined> {
    const attempt = { item: workKey(item), token: randomUUID() };
    await this.#connection.run(beginScript, attempt);
    const at = await handler();
    await this.#connection.run(finishScript, { ...attempt, at });
    return at;
  }

  async sweep(): Promise<{ due: WorkItem[]; next?: number }> {
    const [due, next] = (await this.#connection.run(sweepScript, null)).output;
    return { due: due.flatMap((key) => parseWorkKey(key) ?? []), next: next === undefined ? undefined : Number(next) };
  }

  /** Asks for one wake-up at an edge's next report. Call it before reading the reports, or one could slip between. */
  async awaitEdges(item: WorkItem): Promise<void> {
    await this.#connection.call((redis) => redis.sadd(keys.awaitingEdges, workKey(item)));
  }

  async takeAwaitingEdges(): Promise<WorkItem[]> {
    const awaiting = await this.#connection.call((redis) => redis.spop(keys.awaitingEdges, 100_000));
    return awaiting.flatMap((key) => parseWorkKey(key) ?? []);
  }
}
