import type { Output } from "./engine-tools.ts";

/** Splits a container's multiplexed output into the payloads of its frames. A terminal's output has no frames. */
export function framesOf(output: Buffer): Buffer[] {
  if (output.length > 0 && (output[0] ?? 0) > 3) return [output];
  const frames: Buffer[] = [];
  for (let at = 0; at + 8 <= output.length;) {
    const end = at + 8 + output.readUInt32BE(at + 4);
    frames.push(output.subarray(at + 8, end));
    at = end;
  }
  return frames;
}

/** Reads a stream to its end and keeps about its first `limit` bytes. */
export async function readStart(stream: NodeJS.ReadableStream, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    if (size < limit) chunks.push(Buffer.from(chunk));
    size += chunk.length;
  }
  return Buffer.concat(chunks);
}

/** The messages of a stream that has one JSON value a line. It throws if the stream is cut. */
export async function* jsonLines<Message>(stream: NodeJS.ReadableStream): AsyncGenerator<Message> {
  let rest = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const lines = (rest + chunk.toString()).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.trim()) yield JSON.parse(line) as Message;
  }
  if (rest.trim()) yield JSON.parse(rest) as Message;
}

/** As `framesOf`, for output that is still coming: what each chunk completes. Unless told, it sees whether there are frames. */
export async function* outputsOf(chunks: AsyncIterable<Buffer>, isFramed?: boolean): AsyncGenerator<Output[]> {
  let rest = Buffer.alloc(0);
  for await (const chunk of chunks) {
    isFramed ??= chunk[0]! <= 3;
    if (!isFramed) {
      yield [{ stream: "stdout", bytes: chunk }];
      continue;
    }
    rest = Buffer.concat([rest, chunk]);
    const outputs: Output[] = [];
    while (rest.length >= 8 && rest.length >= 8 + rest.readUInt32BE(4)) {
      const end = 8 + rest.readUInt32BE(4);
      outputs.push({ stream: rest[0] === 1 ? "stdout" : "stderr", bytes: rest.subarray(8, end) });
      rest = rest.subarray(end);
    }
    yield outputs;
  }
}
