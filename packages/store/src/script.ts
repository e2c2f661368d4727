import { createHash } from "node:crypto";
import { FORMAT, keys } from "./keys.ts";

/**
 * Runs before every script, so that no read or write can miss that the store was emptied or rewound.
 *
 * Every commit has a position: the store's id, an epoch (one run of one Redis process) and a sequence number. The last
 * number of each past epoch is kept. If a caller has seen a position that the store does not know, writes were lost.
 * The store then begins a new generation, which puts every stack on hold until it is deployed or restored.
 */
const preamble = `
local caller, input = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function whole(number) return string.format('%.0f', number) end
local fresh = time[1] .. '-' .. time[2] .. '-' .. caller.nonce

local store, epoch, sequence, generation, process, format =
  unpack(redis.call('HMGET', '${keys.meta}', 'store', 'epoch', 'sequence', 'generation', 'process', 'format'))
if not store then
  store, epoch, sequence, generation, process, format = fresh, fresh, 0, fresh, caller.process, ${FORMAT}
  redis.call('HSET', '${keys.meta}', 'store', store, 'epoch', epoch, 'sequence', sequence,
    'generation', generation, 'process', process, 'format', format)
end
sequence = tonumber(sequence)

local function beginEpoch()
  if epoch == fresh then return end
  redis.call('HSET', '${keys.epochs}', epoch, whole(sequence))
  epoch = fresh
  redis.call('HSET', '${keys.meta}', 'epoch', epoch, 'process', caller.process, 'pulse', 0, 'workerPulse', 0)
end

local function knows(position)
  if position.store ~= store then return false end
  local last = position.epoch == epoch and sequence or tonumber(redis.call('HGET', '${keys.epochs}', position.epoch))
  return last ~= nil and position.sequence <= last
end

local function checkPosition(position)
  if knows(position) then return true end
  if position.store == store and redis.call('HSETNX', '${keys.epochs}', 'cut ' .. position.epoch, 1) == 1 then
    beginEpoch()
    generation = fresh
    redis.call('HSET', '${keys.meta}', 'generation', generation)
  end
  return false
end

if process ~= caller.process then beginEpoch() end
if caller.seen then checkPosition(caller.seen) end
`;

/** `dueBy(time, item)` makes a work item due no later than `time`. `ZADD LT` would do it, but Redis 6.0 lacks that. */
export const dueByFunction = `
  local function dueBy(time, item)
    local current = tonumber(redis.call('ZSCORE', '${keys.due}', item))
    if not current or time < current then redis.call('ZADD', '${keys.due}', whole(time), item) end
  end`;

export interface Script<Input, Output> {
  source: string;
  sha: string;
  /** Never set. It only gives the compiler the two types. */
  types?: (input: Input) => Output;
}

/** `body` sees `input`, `now`, `epoch`, `sequence` and `generation`, and may raise `sequence`. */
export function script<Input, Output>(body: string): Script<Input, Output> {
  const source = `${preamble}
local output = (function() ${body} end)()
return { store, epoch, sequence, generation, now, output or 0 }`;
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}

/** A script returns a hash as one list: field, value, field, value. */
export const entriesOf = (hash: string[]): [string, string][] =>
  Array.from({ length: hash.length / 2 }, (_, i) => [hash[2 * i]!, hash[2 * i + 1]!]);
