import type { DiskReading } from "@baton/core";
import { disks, nodes, type Store } from "@baton/store";
import { gauge, type Sample } from "./exposition.ts";

export async function diskMetrics(store: Store): Promise<string[]> {
  const [all, { documents }] = await Promise.all([store.documents.list(nodes), store.documents.listVersioned(disks)]);
  const each = (valueOf: (reading: DiskReading) => number): Sample[] =>
    all.flatMap(({ id, name }): Sample[] => (documents.has(id) ? [[{ node: name }, valueOf(documents.get(id)!)]] : []));
  return [
    gauge(
      "baton_node_disk_size_bytes",
      "The size of the disk that holds Docker's data.",
      each(({ totalBytes }) => totalBytes),
    ),
    gauge(
      "baton_node_disk_free_bytes",
      "The room left on that disk.",
      each(({ freeBytes }) => freeBytes),
    ),
    gauge(
      "baton_node_disk_low",
      "1 while that disk is short of room or of inodes.",
      each(({ isLow }) => Number(isLow)),
    ),
    gauge(
      "baton_node_disk_timestamp_seconds",
      "When that disk was last measured.",
      each(({ at }) => at / 1000),
    ),
  ];
}
