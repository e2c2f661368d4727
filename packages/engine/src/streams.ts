import type { IncomingMessage } from "node:http";
import type Docker from "dockerode";
import type { Output } from "./engine-tools.ts";

/** A GET that returns the response itself. dockerode's own methods drop its headers, or read it all into memory. */
export function getStream(docker: Docker, path: string, query?: object): Promise<IncomingMessage> {
  const request = { path, method: "GET", options: query, isStream: true, statusCodes: { 200: true } };
  return new Promise((resolve, reject) => {
    docker.modem.dial(request, (error, response) => (error ? reject(error) : resolve(response as IncomingMessage)));
  });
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

/**
 * Splits a container's output into stdout and stderr, and yields the frames that each chunk completes. A frame is a
 * stream number, three zeros, a length and the bytes. A terminal's output has no frames, which its first byte shows.
 */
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
