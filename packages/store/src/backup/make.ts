import { keys } from "../keys.ts";
import { script } from "../script.ts";
import type { Store } from "../store.ts";
import { VERSION } from "../version.ts";
import { packBackup } from "./format.ts";

/** What describes a moment and not an intent. Tasks and routes are rebuilt from the containers themselves. */
const passing = ["tasks", "routes", "changes", "deliveries"];

/** One script, so that the backup is of one moment. */
const snapshotScript = script<string[], [name: string, pairs: string[]][]>(`
  local skipped, collections = {}, {}
  for _, kind in ipairs(input) do skipped[kind] = true end
  for _, name in ipairs(redis.call('HKEYS', '${keys.versions}')) do
    if not skipped[string.match(name, '^[^:]+')] then
      collections[#collections + 1] = { name, redis.call('HGETALL', '${keys.documents("")}' .. name) }
    end
  end
  return collections`);

const byFirst = (a: [string, unknown], b: [string, unknown]): number => (a[0] < b[0] ? -1 : 1);

function documentsOf(pairs: string[]): [string, unknown][] {
  return pairs.flatMap((id, i): [string, unknown][] => (i % 2 === 0 ? [[id, JSON.parse(pairs[i + 1]!)]] : []));
}

/** Secrets stay encrypted in it, and the key is not part of it. */
export async function makeBackup(store: Store): Promise<Buffer> {
  const { output } = await store.connection.run(snapshotScript, passing);
  const collections = output
    .toSorted(byFirst)
    .map(([name, pairs]) => [name, documentsOf(pairs).toSorted(byFirst)] as const);
  return packBackup({ version: VERSION, createdAt: store.now(), collections: Object.fromEntries(collections) });
}
