import { randomUUID } from "node:crypto";
import { nodes } from "./collections.ts";
import type { Connection } from "./connection.ts";
import { type Job, jobKey, parseJobKey } from "./job.ts";
import { keys } from "./keys.ts";
import { dueByFunction, script } from "./script.ts";

/** A job that was handed out and has not finished by then is enqueued again. */
const RETRY_MS = 3000;
const SWEEP_BATCH = 500;

const beginScript = script<{ job: string; token: string }, 0>(`
  redis.call('ZADD', '${keys.due}', whole(now + ${RETRY_MS}), input.job)
  redis.call('HSET', '${keys.running}', input.job, input.token)`);

/** A commit that wakes a job takes its token away, so the run under way cannot cancel that wake-up. */
const finishScript = script<{ job: string; token: string; at?: number }, 0>(`${dueByFunction}
  if redis.call('HGET', '${keys.running}', input.job) == input.token then
    redis.call('HDEL', '${keys.running}', input.job)
    redis.call('ZREM', '${keys.due}', input.job)
  end
  if input.at then dueBy(input.at, input.job) end`);

const sweepScript = script<null, [due: string[], next?: string]>(`
  local due = {}
  for _, job in ipairs(redis.call('ZRANGEBYSCORE', '${keys.due}', 0, whole(now), 'LIMIT', 0, ${SWEEP_BATCH})) do
    local node = string.match(job, '^%a+/([^/]+)/')
    if node and redis.call('HEXISTS', '${keys.documents(nodes.name)}', node) == 0 then
      redis.call('ZREM', '${keys.due}', job)
      redis.call('HDEL', '${keys.running}', job)
    else
      redis.call('ZADD', '${keys.due}', whole(now + ${RETRY_MS}), job)
      due[#due + 1] = job
    end
  end
  return { due, redis.call('ZRANGE', '${keys.due}', 0, 0, 'WITHSCORES')[2] }`);

/** When each job is due. Queues only carry jobs to workers, so a job lost there costs a moment. */
export class Schedule {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Runs a handler, which returns when the job is next due, if ever. Should it throw or die, the job is soon due again. */
  async attend(job: Job, handler: () => Promise<number | undefined>): Promise<number | undefined> {
    const claim = { job: jobKey(job), token: randomUUID() };
    await this.#connection.run(beginScript, claim);
    const at = await handler();
    await this.#connection.run(finishScript, { ...claim, at });
    return at;
  }

  async sweep(): Promise<{ due: Job[]; next?: number }> {
    const [due, next] = (await this.#connection.run(sweepScript, null)).output;
    return { due: due.flatMap((key) => parseJobKey(key) ?? []), next: next === undefined ? undefined : Number(next) };
  }

  /** Asks for one wake-up at an edge's next report. Call it before reading the reports, or one could slip between. */
  async awaitEdges(job: Job): Promise<void> {
    await this.#connection.call((redis) => redis.sadd(keys.awaitingEdges, jobKey(job)));
  }

  async takeAwaitingEdges(): Promise<Job[]> {
    return (await this.#connection.call((redis) => redis.spop(keys.awaitingEdges, 100_000))).flatMap(
      (key) => parseJobKey(key) ?? [],
    );
  }
}
