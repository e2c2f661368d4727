import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { RefusedError } from "@baton/core";
import { z } from "zod";

/** Every later version must open every earlier format. */
export const BACKUP_FORMAT = 1;
export const MAX_BACKUP_MIB = 128;
const KIND = "baton-backup";

const Header = z.object({ kind: z.literal(KIND), format: z.int().positive() });

const Backup = Header.extend({
  /** Of the Baton that made it. */
  version: z.string(),
  createdAt: z.number().min(0).max(1e14),
  /** Documents by collection, then by id. */
  collections: z.record(z.string(), z.array(z.tuple([z.string(), z.unknown()]))),
});
export type Backup = z.infer<typeof Backup>;

/** A backup is JSON in gzip, whose checksum shows a file that was cut short or damaged. */
export function packBackup(content: Omit<Backup, "kind" | "format">): Promise<Buffer> {
  const json = Buffer.from(JSON.stringify({ kind: KIND, format: BACKUP_FORMAT, ...content }));
  if (json.length <= MAX_BACKUP_MIB * 2 ** 20) return promisify(gzip)(json);
  throw new RefusedError("unavailable", `The state is over ${MAX_BACKUP_MIB} MiB. Back up Redis's own files instead.`);
}

export async function openBackup(bytes: Uint8Array): Promise<Backup> {
  const damaged = new RefusedError("invalid", "That is not a whole backup. Give a file that baton backup wrote.");
  const content = await promisify(gunzip)(bytes, { maxOutputLength: MAX_BACKUP_MIB * 2 ** 20 })
    .then((json): unknown => JSON.parse(json.toString()))
    .catch(() => Promise.reject(damaged));
  const format = Header.safeParse(content).data?.format ?? 0;
  if (format > BACKUP_FORMAT) {
    throw new RefusedError("invalid", `That backup has the format ${format}, from a newer Baton. Upgrade this one.`);
  }
  const backup = Backup.safeParse(content).data;
  if (!backup) throw damaged;
  return backup;
}
