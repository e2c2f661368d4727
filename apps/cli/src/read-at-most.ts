import { createReadStream } from "node:fs";

/** Reads a file, or standard input for `-`. It stops once it has more than `limit` bytes. */
export async function readAtMost(file: string, limit: number): Promise<Buffer> {
  const source: AsyncIterable<Buffer> = file === "-" ? process.stdin : createReadStream(file);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    chunks.push(chunk);
    if ((size += chunk.length) > limit) break;
  }
  return Buffer.concat(chunks);
}
