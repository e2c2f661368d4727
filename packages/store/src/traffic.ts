import type { ServicePair } from "@baton/core";
import { callsKey, coarseLatency, noTraffic, pairOf, type TrafficCounts, withCoarseLatency } from "@baton/core/edge";
import type { Connection } from "./connection.ts";
import { keys } from "./keys.ts";
import { script } from "./script.ts";

export const TRAFFIC_STEP_MS = 5000;
export const TRAFFIC_SPAN_MS = 3_600_000;
const STEPS = TRAFFIC_SPAN_MS / TRAFFIC_STEP_MS;
/** After this long with no request a service's totals start over, so those of a removed one do not stay. */
const TOTALS_LIFE_MS = 30 * 24 * 3_600_000;

/** One edge's counts, by service, `linkKey` or `callsKey`, for the step that began at `step * TRAFFIC_STEP_MS`. */
interface Batch {
  step: number;
  rows: [service: string, numbers: number[], fine: number[]][];
  /** The rows that are for a pair of services. */
  pairs: string[];
}

const { statuses: classes } = noTraffic();

/** Whole numbers only, so that sums stay exact. */
const toNumbers = ({ errors, latencySumMs, statuses, latency }: TrafficCounts): number[] => [
  errors,
  Math.round(latencySumMs * 1000),
  ...statuses,
  ...coarseLatency(latency),
];
const FIXED_NUMBERS = toNumbers(noTraffic()).length;

/** The number and the count of each fine bucket that is not empty. */
const toFine = ({ latency }: TrafficCounts): number[] =>
  latency.flatMap((count, bucket) => (count > 0 ? [bucket, count] : []));

function fromRow(row: string): { step: number; counts: TrafficCounts } {
  const [step = 0, ...numbers] = row.split(" ").map(Number);
  const fine = noTraffic().latency;
  for (let at = FIXED_NUMBERS; at < numbers.length; at += 2) fine[numbers[at]!] = numbers[at + 1]!;
  const [errors = 0, latencySumUs = 0, ...rest] = numbers.slice(0, FIXED_NUMBERS);
  const [statuses, latency] = [rest.slice(0, classes.length), withCoarseLatency(fine, rest.slice(classes.length))];
  return { step, counts: { statuses, errors, latency, latencySumMs: latencySumUs / 1000 } };
}

/**
 * A row is a step's number and its counts. A series keeps an hour of rows: each overwrites the one an hour older. Only
 * its rows have fine buckets, at their end, where an earlier Baton ignores them.
 */
const addScript = script<Batch, 0>(`
  local function sum(row, step, numbers, fine)
    local old, new = {}, { whole(step) }
    for word in string.gmatch(row or '', '%d+') do old[#old + 1] = tonumber(word) end
    if old[1] and old[1] > step then return row end
    if old[1] ~= step then old = {} end
    for i, number in ipairs(numbers) do new[i + 1] = whole(number + (old[i + 1] or 0)) end
    local buckets = {}
    for i = #numbers + 2, #old, 2 do buckets[old[i]] = old[i + 1] end
    for i = 1, #fine, 2 do buckets[fine[i]] = (buckets[fine[i]] or 0) + fine[i + 1] end
    for bucket, count in pairs(buckets) do new[#new + 1] = whole(bucket) .. ' ' .. whole(count) end
    return table.concat(new, ' ')
  end
  for _, row in ipairs(input.rows) do
    local totals, series = '${keys.trafficTotals("")}' .. row[1], '${keys.trafficSeries("")}' .. row[1]
    local place = whole(input.step % ${STEPS})
    redis.call('SET', totals, sum(redis.call('GET', totals), 0, row[2], {}), 'PX', '${TOTALS_LIFE_MS}')
    redis.call('HSET', series, place, sum(redis.call('HGET', series, place), input.step, row[2], row[3]))
    redis.call('PEXPIRE', series, ${TRAFFIC_SPAN_MS})
  end
  for _, pair in ipairs(input.pairs) do redis.call('ZADD', '${keys.trafficPairs}', whole(now), pair) end
  if #input.pairs > 0 then
    redis.call('ZREMRANGEBYSCORE', '${keys.trafficPairs}', '-inf', whole(now - ${TOTALS_LIFE_MS}))
    redis.call('PEXPIRE', '${keys.trafficPairs}', '${TOTALS_LIFE_MS}')
  end`);

/** Takes the names of services, and removes their figures and those of every pair that one of them is in. */
const forgetScript = script<string[], 0>(`
  local gone = {}
  local function drop(name)
    redis.call('DEL', '${keys.trafficTotals("")}' .. name)
    redis.call('DEL', '${keys.trafficSeries("")}' .. name)
  end
  for _, service in ipairs(input) do
    gone[service] = true
    drop(service)
    drop('${callsKey("")}' .. service)
  end
  for _, pair in ipairs(redis.call('ZRANGE', '${keys.trafficPairs}', 0, -1)) do
    if gone[string.match(pair, '^[^>]+')] or gone[string.match(pair, '[^>]+$')] then
      drop(pair)
      redis.call('ZREM', '${keys.trafficPairs}', pair)
    end
  end`);

/** What the edges counted. It is not versioned state, and losing it harms nothing. */
export class TrafficFigures {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async forget(services: string[]): Promise<void> {
    await this.#connection.run(forgetScript, services);
  }

  /** The pairs of services for which a call was stored after `since`. Either service may have been removed. */
  async pairs(since = this.#connection.now() - TOTALS_LIFE_MS): Promise<ServicePair[]> {
    const found = await this.#connection.call((redis) => redis.zrangebyscore(keys.trafficPairs, since, "+inf"));
    return found.flatMap((key) => pairOf(key) ?? []);
  }

  /** Running totals over all edges, exact only in `coarseLatency`. A service that has had no request is left out. */
  async totals(services: string[]): Promise<Map<string, TrafficCounts>> {
    if (services.length === 0) return new Map();
    const rows = await this.#connection.call((redis) => redis.mget(services.map(keys.trafficTotals)));
    return new Map(rows.flatMap((row, index) => (row ? [[services[index]!, fromRow(row).counts]] : [])));
  }

  /** The steps that had traffic, of those that began from `from` and ended by `to`, by when they began. */
  async series(service: string, from: number, to: number): Promise<Map<number, TrafficCounts>> {
    const end = Math.floor(to / TRAFFIC_STEP_MS);
    const first = Math.max(Math.ceil(from / TRAFFIC_STEP_MS), end - STEPS);
    if (first >= end) return new Map();
    const places = Array.from({ length: end - first }, (_, index) => `${(first + index) % STEPS}`);
    const rows = await this.#connection.call((redis) => redis.hmget(keys.trafficSeries(service), ...places));
    return new Map(
      rows.flatMap((row, index) => {
        if (!row) return [];
        const { step, counts } = fromRow(row);
        return step === first + index ? [[step * TRAFFIC_STEP_MS, counts]] : [];
      }),
    );
  }
}

/** Adds an edge's counts at the end of each step on the store's clock, so that all edges' steps line up. */
export class TrafficFeed {
  readonly #connection: Connection;
  readonly #take: () => Map<string, TrafficCounts>;
  /** Batches that wait for Redis to come back. */
  readonly #backlog: Batch[] = [];
  #timer: NodeJS.Timeout | undefined;

  /** `take` gives what was counted since it was last called. */
  constructor(connection: Connection, take: () => Map<string, TrafficCounts>) {
    this.#connection = connection;
    this.#take = take;
    this.#awaitEndOf(this.#currentStep());
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await this.#flush(this.#currentStep());
  }

  #currentStep(): number {
    return Math.floor(this.#connection.now() / TRAFFIC_STEP_MS);
  }

  #awaitEndOf(step: number): void {
    const leftMs = (step + 1) * TRAFFIC_STEP_MS - this.#connection.now();
    this.#timer = setTimeout(
      () => {
        // The nearest end, since a timer may be a little early and the clock may have been set meanwhile.
        const next = Math.round(this.#connection.now() / TRAFFIC_STEP_MS);
        this.#awaitEndOf(next);
        void this.#flush(next - 1);
      },
      Math.max(0, leftMs),
    ).unref();
  }

  async #flush(step: number): Promise<void> {
    const rows = [...this.#take()].map(([service, counts]): Batch["rows"][number] => [
      service,
      toNumbers(counts),
      toFine(counts),
    ]);
    const pairs = rows.flatMap(([key]) => (pairOf(key) ? key : []));
    if (rows.length > 0 && this.#backlog.push({ step, rows, pairs }) > STEPS) this.#backlog.shift();
    try {
      // A batch that gets no answer may have been added, so it is not sent again.
      while (this.#connection.ready && this.#backlog.length > 0)
        await this.#connection.run(addScript, this.#backlog.shift()!);
    } catch {
      // The connection logs its own errors.
    }
  }
}
