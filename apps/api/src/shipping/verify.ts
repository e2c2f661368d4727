// An engine does not check a layer that it believes it has. So a client that only claimed the digest of another stack's
// layer would get that layer, and the API checks every byte itself.
import { createHash } from "node:crypto";
import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import {
  entryProblem,
  FILES_ROOT,
  type Layer,
  RefusedError,
  type ShippedKind,
  shippingLimits,
  SINGLE_FILE,
  byteSize,
} from "@baton/core";
import { readTar } from "@baton/engine";

/** What the headers of a tar archive may add to the size of each file. */
const ENTRY_OVERHEAD_BYTES = 4096;

interface Cargo {
  kind: ShippedKind;
  name: string;
}

export const maxBytesOf = (kind: ShippedKind): number =>
  kind === "image"
    ? shippingLimits.imageBytes
    : shippingLimits.filesBytes + shippingLimits.files * ENTRY_OVERHEAD_BYTES;

export const tooLarge = ({ kind, name }: Cargo): RefusedError =>
  new RefusedError("shipment-too-large", {
    name,
    limit: byteSize(kind === "image" ? shippingLimits.imageBytes : shippingLimits.filesBytes),
  });

async function checkFiles(archive: AsyncIterable<Buffer>, cargo: Cargo): Promise<void> {
  const { kind, name } = cargo;
  const folders = new Set<string>();
  const seen = new Set<string>();
  let bytes = 0;
  for await (const { header } of readTar(archive)) {
    const { type, linkname, size } = header;
    const path = header.name.replace(/\/$/, "");
    const entry = path.slice(FILES_ROOT.length + 1);
    const isRoot = path === FILES_ROOT && type === "directory";
    const problems = [
      seen.has(path) && "occurs twice",
      !["file", "directory", "symlink"].includes(type!) && "is not a file, a folder or a link",
      !isRoot && entryProblem(entry, type === "symlink" ? (linkname ?? "/") : undefined),
      // So nothing is written through a link.
      !isRoot && !folders.has(path.slice(0, Math.max(0, path.lastIndexOf("/")))) && "is not a path within the folder",
      !isRoot &&
        kind === "file" &&
        (entry !== SINGLE_FILE || type !== "file") &&
        "is not the one file that was announced",
    ];
    const problem = problems.find(Boolean);
    if (problem)
      throw new RefusedError("shipped-file-refused", { name, entry: JSON.stringify(path.slice(0, 200)), problem });
    seen.add(path);
    if (type === "directory") folders.add(path);
    if ((bytes += size) > shippingLimits.filesBytes) throw tooLarge(cargo);
    if (seen.size > shippingLimits.files + 1)
      throw new RefusedError("shipment-too-large", { name, limit: `${shippingLimits.files} files` });
  }
  if (seen.size < (kind === "file" ? 2 : 1))
    throw new RefusedError("shipment-damaged", { name, problem: "it is empty" });
}

/** Passes on the bytes of the layers as they come, and throws before its end if any is not what was announced. */
export async function* verified(cargo: Cargo, layers: Layer[], next: () => Promise<Buffer>): AsyncGenerator<Buffer> {
  const damaged = (problem: string): RefusedError =>
    new RefusedError("shipment-damaged", { name: cargo.name, problem });
  let unpackedBytes = 0;
  for (const layer of layers) {
    const [sentHash, unpackedHash] = [createHash("sha256"), createHash("sha256")];
    async function* measured(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        if ((unpackedBytes += chunk.length) > maxBytesOf(cargo.kind)) throw tooLarge(cargo);
        unpackedHash.update(chunk);
        yield chunk;
      }
    }
    const check = async (chunks: AsyncIterable<Buffer>): Promise<void> => {
      if (cargo.kind !== "image") return checkFiles(measured(chunks), cargo);
      for await (const _chunk of measured(chunks));
    };
    const input = layer.isGzip ? createGunzip({ chunkSize: 256 * 1024 }) : new PassThrough();
    const checked = pipeline(input, check).catch((error: unknown) => {
      throw error instanceof RefusedError ? error : damaged("a layer is not a tar archive, plain or in gzip");
    });
    checked.catch(() => {});
    try {
      for (let left = layer.size; left > 0;) {
        const chunk = await next();
        if ((left -= chunk.length) < 0) throw damaged("a layer is longer than its size");
        const written = new Promise((resolve) => input.write(chunk, resolve));
        sentHash.update(chunk);
        yield chunk;
        await Promise.race([written, checked]);
        if (input.destroyed) await checked;
      }
      input.end();
      await checked;
    } finally {
      input.destroy();
    }
    if (`sha256:${sentHash.digest("hex")}` !== layer.digest || `sha256:${unpackedHash.digest("hex")}` !== layer.diffId)
      throw damaged("a layer does not match its digest. Only plain and gzip layers can be shipped");
  }
}
