import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { exceededJsonLimit, type JsonLimits, NodeSummary, RefusedError, Strings } from "@baton/core";
import { z } from "zod";

/** Every later version must open every earlier format. */
export const BACKUP_FORMAT = 1;
export const MAX_BACKUP_MIB = 128;
const KIND = "baton-backup";

const Header = z.object({ kind: z.literal(KIND), format: z.int().positive() });

const Documents = z.array(z.tuple([z.string(), z.unknown()]));

const Backup = Header.extend({
  /** Of the Baton that made it. */
  version: z.string(),
  createdAt: z.number().min(0).max(1e14),
  /** Documents by collection, then by id. */
  collections: z.record(
    z.string(),
    z.custom<z.infer<typeof Documents>>((value) => z.validate(Documents, value)),
  ),
});
export type Backup = z.infer<typeof Backup>;

const Part = z.object({});
const Spec = z.object({ template: Part, ingress: Part, update: Part });

/** By kind of collection: the fields that a restore and the planners rely on, to catch a backup that was edited badly. */
const outlines = new Map<string, z.ZodType>([
  ["nodes", NodeSummary],
  ["stacks", z.object({ name: z.string(), credentials: Strings })],
  ["services", z.object({ name: z.string(), stack: z.string(), slots: Part, target: z.object({ spec: Spec }) })],
  ["releases", z.object({ number: z.int(), members: z.array(z.string()), services: z.record(z.string(), Spec) })],
  ["claims", z.object({ nodes: Part })],
  ["pins", z.array(z.object({ data: z.array(z.string()) }))],
  ["secrets", z.object({ sealed: z.string() })],
  ["blobs", z.string()],
]);

/** A backup is JSON in gzip, whose checksum shows a file that was cut short or damaged. */
export function packBackup(content: Omit<Backup, "kind" | "format">): Promise<Buffer> {
  const json = Buffer.from(JSON.stringify({ kind: KIND, format: BACKUP_FORMAT, ...content }));
  if (json.length <= MAX_BACKUP_MIB * 2 ** 20) return promisify(gzip)(json);
  throw new RefusedError("state-too-large", { limit: MAX_BACKUP_MIB });
}

/** A real backup has over ten bytes to a value. Denser JSON would need far more memory than a backup of its size. */
const limitsFor = (json: Uint8Array): JsonLimits => ({
  values: 300_000 + Math.floor(json.length / 8),
  entries: 100_000,
});

export async function openBackup(bytes: Uint8Array): Promise<Backup> {
  const damaged = new RefusedError("backup-damaged");
  const content = await promisify(gunzip)(bytes, { maxOutputLength: MAX_BACKUP_MIB * 2 ** 20, chunkSize: 2 ** 20 })
    .then((json): unknown => {
      const excess = exceededJsonLimit(json, limitsFor(json));
      if (!excess) return JSON.parse(json.toString());
      throw new RefusedError("backup-over-limit", { excess });
    })
    .catch((error: unknown) => Promise.reject(error instanceof RefusedError ? error : damaged));
  const format = Header.safeParse(content).data?.format ?? 0;
  if (format > BACKUP_FORMAT) throw new RefusedError("backup-too-new", { format });
  if (!z.validate(Backup, content)) throw damaged;
  const backup = Backup.parse(content);
  for (const [name, documents] of Object.entries(backup.collections)) {
    const outline = outlines.get(name.split(":")[0]!);
    const broken = documents.find(([, document]) => document === null || (outline && !z.validate(outline, document)));
    if (broken) throw new RefusedError("backup-malformed", { where: `${name}/${broken[0]}`.slice(0, 200) });
  }
  return backup;
}
