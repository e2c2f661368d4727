import { keys } from "../keys.ts";
import { entriesOf, script } from "../script.ts";
import type { Store } from "../store.ts";
import { VERSION } from "../version.ts";
import { packBackup } from "./format.ts";

/** These would be out of date at a restore. Tasks and routes are rebuilt from the containers themselves. */
const leftOut = [
  "volume-operations",
  "tasks",
  "routes",
  "vips",
  "changes",
  "deliveries",
  "disks",
  "certificate-alerts",
  "logged-services",
];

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
const parsed = ([id, text]: [string, string]): [string, unknown] => [id, JSON.parse(text)];

/** Secrets stay encrypted in it, and the key is not part of it. */
export async function makeBackup(store: Store): Promise<Buffer> {
  const { output } = await store.connection.run(snapshotScript, leftOut);
  const collections = output
    .toSorted(byFirst)
    .map(([name, pairs]) => [name, entriesOf(pairs).toSorted(byFirst).map(parsed)] as const);
  return packBackup({ version: VERSION, createdAt: store.now(), collections: Object.fromEntries(collections) });
}
