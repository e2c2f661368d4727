import type { LiveEdge } from "@baton/core";
import type { Connection } from "./connection.ts";
import { keys } from "./keys.ts";
import { entriesOf, script } from "./script.ts";

export const HEARTBEAT_MS = 1000;
export const EDGE_LEASE_MS = 10_000;
const WORKER_LEASE_MS = 5000;
/**
 * Raise this when the API can store something that earlier workers would get wrong. A worker's entry begins with it. Those
 * from before there were levels have a bare id.
 */
const WORKER_LEVEL = 1;
/** If no process has called for this long, Redis itself was down. */
const OUTAGE_MS = 2500;

/**
 * `upSince(field)` records a heartbeat, and returns since when they have come without a gap. A process does not count
 * as silent before that time. The field `pulse` is for calls from any process, and `workerPulse` for those of workers.
 */
export const upSinceFunction = `
  local function upSince(name)
    local last, since = unpack(redis.call('HMGET', '${keys.meta}', name, name .. 'Since'))
    local gap = now - (tonumber(last) or 0)
    if gap > ${OUTAGE_MS} then since = now end
    -- Each write makes Redis sync its file, which a mere read should seldom pay for.
    if gap > ${HEARTBEAT_MS / 2} then redis.call('HSET', '${keys.meta}', name, whole(now), name .. 'Since', whole(since)) end
    return tonumber(since)
  end`;

const heartbeatScript = script<{ worker: string; reached: string[] }, [number, string[], string[]]>(`${upSinceFunction}
  upSince('pulse')
  redis.call('ZADD', '${keys.workers}', whole(now), input.worker)
  redis.call('ZREMRANGEBYSCORE', '${keys.workers}', 0, whole(now - ${WORKER_LEASE_MS}))
  for _, node in ipairs(input.reached) do redis.call('HSET', '${keys.reachedByWorker}', node, whole(now)) end
  return { upSince('workerPulse'), redis.call('HGETALL', '${keys.reachedByWorker}'), redis.call('HGETALL', '${keys.reachedByEdge}') }`);

const workersScript = script<null, number>(
  `return redis.call('ZCOUNT', '${keys.workers}', whole(now - ${WORKER_LEASE_MS}), '+inf')`,
);

const workerEntriesScript = script<null, string[]>(
  `return redis.call('ZRANGEBYSCORE', '${keys.workers}', whole(now - ${WORKER_LEASE_MS}), '+inf', 'WITHSCORES')`,
);

const censusScript = script<null, [workers: number, edges: number, workerPulse: string]>(`
  return {
    redis.call('ZCOUNT', '${keys.workers}', whole(now - ${WORKER_LEASE_MS}), '+inf'),
    redis.call('ZCOUNT', '${keys.edgeLeases}', whole(now - ${EDGE_LEASE_MS}), '+inf'),
    redis.call('HGET', '${keys.meta}', 'workerPulse') or '' }`);

const upSinceScript = script<null, number>(`${upSinceFunction} return upSince('pulse')`);

/** Leases end here and nowhere else, and only once Redis has been back for a whole lease period. */
const edgesScript = script<null, string[]>(`${upSinceFunction}
  if now - upSince('pulse') >= ${EDGE_LEASE_MS} then
    for _, id in ipairs(redis.call('ZRANGEBYSCORE', '${keys.edgeLeases}', 0, whole(now - ${EDGE_LEASE_MS}))) do
      redis.call('ZREM', '${keys.edgeLeases}', id)
      redis.call('HDEL', '${keys.edgeReports}', id)
    end
  end
  return redis.call('HVALS', '${keys.edgeReports}')`);

export interface StoredReport extends LiveEdge {
  epoch?: string;
}

/** When each node was last reached, on the store's clock. */
export interface LastSeen {
  /** Since when workers have been trying without a break. */
  since: number;
  byWorker: Record<string, number>;
  byEdge: Record<string, number>;
}

export interface Census {
  /** When the last worker was heard from, if none is alive. What the store says of containers is that old. */
  workersSilentSince?: number;
  hasEdge: boolean;
}

export interface LiveWorker {
  /** An outdated worker may not have given it. */
  host?: string;
  isOutdated: boolean;
  seenAt: number;
}

const entryOf = (worker: string): string => `${WORKER_LEVEL}/${worker}`;

const timesOf = (hash: string[]): Record<string, number> =>
  Object.fromEntries(entriesOf(hash).map(([node, time]) => [node, Number(time)]));

/** Which workers, edges and nodes are alive. This changes too often to be kept in versioned documents. */
export class Presence {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** `worker` is `HOST/ID`. */
  async heartbeat(worker: string, reached: string[]): Promise<LastSeen> {
    const input = { worker: entryOf(worker), reached };
    const [since, byWorker, byEdge] = (await this.#connection.run(heartbeatScript, input)).output;
    return { since, byWorker: timesOf(byWorker), byEdge: timesOf(byEdge) };
  }

  async leave(worker: string): Promise<void> {
    await this.#connection.call((redis) => redis.zrem(keys.workers, entryOf(worker)));
  }

  async forgetNode(node: string): Promise<void> {
    await this.#connection.call((redis) =>
      redis.multi().hdel(keys.reachedByWorker, node).hdel(keys.reachedByEdge, node).exec(),
    );
  }

  async workerCount(): Promise<number> {
    return (await this.#connection.run(workersScript, null)).output;
  }

  async workers(): Promise<LiveWorker[]> {
    const { output } = await this.#connection.run(workerEntriesScript, null);
    return entriesOf(output).map(([entry, seenAt]) => {
      const [, level = 0, host] = /^(\d+)\/([^/]*)/.exec(entry) ?? [];
      return { host, isOutdated: Number(level) < WORKER_LEVEL, seenAt: Number(seenAt) };
    });
  }

  async census(): Promise<Census> {
    const [workers, edges, pulse] = (await this.#connection.run(censusScript, null)).output;
    return { workersSilentSince: workers === 0 && pulse ? Number(pulse) : undefined, hasEdge: edges > 0 };
  }

  async edges(): Promise<LiveEdge[]> {
    const { output, position } = await this.#connection.run(edgesScript, null);
    return output.map((text) => {
      const { epoch, ...edge } = JSON.parse(text) as StoredReport;
      return epoch === position.epoch ? edge : { ...edge, applied: 0 };
    });
  }

  async redisUpSince(): Promise<number> {
    return (await this.#connection.run(upSinceScript, null)).output;
  }

  /** The version that an edge must have applied to know of every change made so far. */
  async tableVersion(): Promise<number> {
    return Number(await this.#connection.call((redis) => redis.hget(keys.versions, "routes")));
  }
}
