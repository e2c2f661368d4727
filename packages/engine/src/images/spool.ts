import { createHash, randomBytes } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Layer } from "@baton/core";
import { codeOf, refused } from "../errors.ts";

const CHUNK_BYTES = 512 * 1024;

export interface SpooledBlob extends Omit<Layer, "diffId"> {
  /** Each chunk is a new buffer, unless `reuse` says that the reader is done with one when it asks for the next. */
  read(options?: { reuse: boolean }): AsyncIterable<Buffer>;
}

export const isGzip = (start: Uint8Array): boolean => start[0] === 0x1f && start[1] === 0x8b;

/** On Linux /tmp is often in memory, and /var/tmp is not. */
const spoolFolder = (): string => process.env.TMPDIR || (process.platform === "linux" ? "/var/tmp" : tmpdir());

/** Keeps blobs on disk, in files that have no name, so that nothing is left behind however the process ends. */
export class Spool {
  readonly #files: FileHandle[] = [];

  async add(chunks: AsyncIterable<Uint8Array>): Promise<SpooledBlob> {
    const file = await this.#newFile().catch(explain);
    const hash = createHash("sha256");
    let size = 0;
    for await (const chunk of chunks) {
      const writing = file.appendFile(chunk);
      hash.update(chunk);
      size += chunk.length;
      await writing.catch(explain);
    }
    const { buffer: start } = await file.read(Buffer.alloc(2), 0, 2, 0);
    async function* read(options?: { reuse: boolean }): AsyncGenerator<Buffer> {
      let buffer: Buffer | undefined;
      for (let position = 0; position < size;) {
        if (!buffer || !options?.reuse) buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - position));
        const { bytesRead } = await file.read(buffer, 0, buffer.length, position);
        position += bytesRead;
        yield buffer.subarray(0, bytesRead);
      }
    }
    return { digest: `sha256:${hash.digest("hex")}`, size, isGzip: isGzip(start), read };
  }

  async close(): Promise<void> {
    await Promise.all(this.#files.splice(0).map((file) => file.close()));
  }

  async #newFile(): Promise<FileHandle> {
    const path = join(spoolFolder(), `baton-${randomBytes(12).toString("hex")}`);
    const file = await open(path, "wx+", 0o600);
    this.#files.push(file);
    await unlink(path);
    return file;
  }
}

function explain(error: unknown): never {
  const cause = codeOf(error) === "ENOSPC" ? "the disk is full" : codeOf(error);
  throw refused(`A layer could not be written to ${spoolFolder()}: ${cause}. Make room there, or set TMPDIR.`);
}
