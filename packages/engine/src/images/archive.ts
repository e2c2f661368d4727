// The archives of `docker save` and `docker load`. The CLI uses this file too, so it must not import dockerode.
import { createHash } from "node:crypto";
import { posix } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { FILES_ROOT, type ImageLoad, type Layer, Sha256 } from "@baton/core";
import { extract, type Header, type Pack, pack } from "tar-stream";
import { z } from "zod";
import { refused } from "../errors.ts";
import { isGzip, type Spool, type SpooledBlob } from "./spool.ts";

export { EngineError } from "../engine.ts";
export { Spool, type SpooledBlob } from "./spool.ts";

export interface TarEntry {
  header: Partial<Header> & { name: string };
  content?: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** An entry's content must be read before the next entry is asked for. What is not read is skipped. */
export async function* readTar(
  bytes: AsyncIterable<Uint8Array>,
): AsyncGenerator<{ header: Header; content: AsyncIterable<Buffer> }> {
  const [source, entries] = [Readable.from(bytes, { objectMode: false }), extract()];
  source.on("error", (error) => entries.destroy(error)).pipe(entries as unknown as NodeJS.WritableStream);
  try {
    for await (const entry of entries) {
      yield { header: entry.header, content: entry as AsyncIterable<Buffer> };
      entry.resume();
    }
  } finally {
    source.destroy();
  }
}

async function addEntries(archive: Pack, entries: AsyncIterable<TarEntry>): Promise<void> {
  for await (const { header, content } of entries) {
    await new Promise<void>((resolve, reject) => {
      const sink = archive.entry(header, (error) => (error ? reject(error) : resolve()));
      sink.on("error", reject);
      if ((header.type ?? "file") !== "file") return;
      const source = Readable.from(content ?? [], { objectMode: false }).on("error", reject);
      sink.on("close", () => source.destroy());
      source.pipe(sink as unknown as NodeJS.WritableStream);
    });
  }
  archive.finalize();
}

/** If `entries` throws, so does the archive, before its end. */
export async function* writeTar(entries: AsyncIterable<TarEntry>): AsyncGenerator<Buffer> {
  const archive = pack();
  addEntries(archive, entries).catch((error: Error) => archive.destroy(error));
  yield* archive as AsyncIterable<Buffer>;
}

const ImageConfig = z.looseObject({
  os: z.string(),
  architecture: z.string(),
  variant: z.string().optional(),
  created: z.string().optional(),
  config: z.record(z.string(), z.unknown()).nullish(),
  rootfs: z.looseObject({
    diff_ids: z
      .array(Sha256)
      .nullish()
      .transform((ids) => ids ?? []),
  }),
});
export type ImageConfig = z.infer<typeof ImageConfig>;

export function parseConfig(bytes: Buffer): ImageConfig | undefined {
  try {
    return ImageConfig.parse(JSON.parse(bytes.toString()));
  } catch {
    return undefined;
  }
}

/** The containerd store unpacks only images of its own platform, so project files get a configuration for each node. */
export function filesConfig(platform: string, diffId: string): Buffer {
  const [os, architecture, variant] = platform.split("/");
  const rootfs = { type: "layers", diff_ids: [diffId] };
  const history = [{ created_by: `baton: the project's files, in /${FILES_ROOT}` }];
  return Buffer.from(JSON.stringify({ os, architecture, variant, config: {}, rootfs, history }));
}

/** An image as an engine handed it out. A layer that the reader did not want has no `read`. */
export interface ExportedImage {
  config: Buffer;
  layers: (Layer & Partial<Pick<SpooledBlob, "read">>)[];
}

export function exportedImage(
  config: Buffer,
  blobs: (Omit<ExportedImage["layers"][0], "diffId"> | undefined)[],
): ExportedImage {
  const diffIds = parseConfig(config)?.rootfs.diff_ids;
  if (diffIds?.length !== blobs.length || blobs.includes(undefined))
    throw refused("Docker's copy of the image is incomplete. Build or pull it again.");
  return { config, layers: blobs.map((blob, i) => ({ ...blob!, diffId: diffIds[i]! })) };
}

/** Reads what `docker save` writes, in any version and store. `unwanted` blobs are not kept. */
export async function readSavedImage(
  archive: AsyncIterable<Uint8Array>,
  spool: Spool,
  unwanted: (digest: string, size: number) => boolean = () => false,
): Promise<ExportedImage> {
  const blobs = new Map<string, Omit<ExportedImage["layers"][0], "diffId">>();
  const links = new Map<string, string>();
  for await (const { header, content } of readTar(archive)) {
    const { name, type, linkname, size } = header;
    const digest = name.replace(/^blobs\/sha256\//, "sha256:");
    // Docker 20.10 writes a layer that occurs twice as a link.
    if (type === "symlink") links.set(name, posix.join(posix.dirname(name), linkname!));
    if (type !== "file" || /\/(VERSION|json)$/.test(name)) continue;
    if (!unwanted(digest, size!)) blobs.set(name, await spool.add(content));
    else {
      let start: Buffer | undefined;
      for await (const chunk of content) start ??= chunk;
      blobs.set(name, { digest, size: size!, isGzip: isGzip(start ?? Buffer.of()) });
    }
  }
  const bytesOf = (name = ""): Promise<Buffer> => buffer(blobs.get(name)?.read?.() ?? Readable.from([]));
  const manifests = JSON.parse((await bytesOf("manifest.json")).toString() || "null") as
    { Config: string; Layers: string[] | null }[] | null;
  const { Config, Layers } = manifests?.[0] ?? {};
  return exportedImage(
    await bytesOf(Config),
    (Layers ?? []).map((name) => blobs.get(links.get(name) ?? name)),
  );
}

/** The digests that a reader may pass over. A layer can occur twice, once in the base and once above it. */
export function digestsOfBase(base: (Layer & { alias?: string })[], diffIds: string[]): Set<string> {
  const above = diffIds.slice(base.length);
  const skipped = base.filter(({ diffId }) => !above.includes(diffId));
  return new Set(skipped.flatMap(({ diffId, digest, alias }) => [diffId, digest, alias ?? digest]));
}

const pathOf = (digest: string): string => `blobs/${digest.replace(":", "/")}`;
const digestOf = (bytes: Buffer): string => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));

/** The classic store reads manifest.json, and the containerd store the OCI layout. Both list the base, but lack it. */
function metadataOf({ pin, config: encoded, base, sent }: ImageLoad): Record<string, Buffer> {
  const oci = "application/vnd.oci.image";
  const config = Buffer.from(encoded, "base64");
  const layers = [...base, ...sent];
  const manifest = json({
    schemaVersion: 2,
    mediaType: `${oci}.manifest.v1+json`,
    config: { mediaType: `${oci}.config.v1+json`, digest: digestOf(config), size: config.length },
    layers: layers.map((layer) => ({
      mediaType: `${oci}.layer.v1.tar${layer.isGzip ? "+gzip" : ""}`,
      digest: layer.digest,
      size: layer.size,
    })),
  });
  const descriptor = { mediaType: `${oci}.manifest.v1+json`, digest: digestOf(manifest), size: manifest.length };
  return {
    [pathOf(digestOf(config))]: config,
    [pathOf(descriptor.digest)]: manifest,
    "oci-layout": json({ imageLayoutVersion: "1.0.0" }),
    "index.json": json({
      schemaVersion: 2,
      manifests: [{ ...descriptor, annotations: { "io.containerd.image.name": pin } }],
    }),
    "manifest.json": json([
      { Config: pathOf(digestOf(config)), RepoTags: [pin], Layers: layers.map(({ digest }) => pathOf(digest)) },
    ]),
  };
}

/** The metadata comes last, and only after `bytes` has ended well. Without it an engine makes no image. */
export function loadableArchive(load: ImageLoad, bytes: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  const chunks = bytes[Symbol.asyncIterator]();
  let rest: Uint8Array = Buffer.of();
  async function* take(size: number): AsyncGenerator<Uint8Array> {
    for (let left = size; left > 0;) {
      if (rest.length === 0) {
        const next = await chunks.next();
        if (next.done) throw refused("The image's bytes ended early. Deploy again.");
        rest = next.value;
      }
      const part = rest.subarray(0, left);
      [rest, left] = [rest.subarray(part.length), left - part.length];
      yield part;
    }
  }
  async function* entries(): AsyncGenerator<TarEntry> {
    for (const { digest, size } of load.sent) yield { header: { name: pathOf(digest), size }, content: take(size) };
    if (rest.length > 0 || !(await chunks.next()).done) throw refused("More bytes came than the image has.");
    for (const [name, content] of Object.entries(metadataOf(load)))
      yield { header: { name, size: content.length }, content: [content] };
  }
  return writeTar(entries());
}
