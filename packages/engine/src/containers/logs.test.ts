import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { outputsOf } from "../streams.ts";
import { linesOf } from "./logs.ts";

const [first, second] = ["2030-01-02T03:04:05.000000001Z", "2030-01-02T03:04:05.000000002Z"];

function frame(stream: number, ...parts: (string | Buffer)[]) {
  const payload = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const head = Buffer.of(stream, 0, 0, 0, 0, 0, 0, 0);
  head.writeUInt32BE(payload.length, 4);
  return Buffer.concat([head, payload]);
}

async function read(bytes: Buffer, chunkSize: number) {
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkSize) }, (_, i) =>
    bytes.subarray(i * chunkSize, (i + 1) * chunkSize),
  );
  return (await Readable.from(linesOf(outputsOf(Readable.from(chunks)))).toArray()).flat();
}

test.each([1, 7, 1000])("a line in parts is joined, in chunks of %i bytes", async (size) => {
  const euro = Buffer.from("€");
  const bytes = Buffer.concat([
    frame(1, `${first} 5 `, euro.subarray(0, 1)),
    frame(1, `${first} `, euro.subarray(1), "\n"),
    frame(2, `${second} no newline`),
  ]);
  expect(await read(bytes, size)).toEqual([
    { at: first, stream: "stdout", text: "5 €" },
    { at: second, stream: "stderr", text: "no newline" },
  ]);
});

test("a terminal's log has no frames, and a line without end is cut into pieces", async () => {
  const lines = await read(Buffer.from(`${first} hello\r\n${second} ${"x".repeat(200_000)}`), 16_384);
  expect(lines[0]).toEqual({ at: first, stream: "stdout", text: "hello" });
  expect(lines.length).toBeGreaterThan(3);
  expect(
    lines
      .slice(1)
      .map(({ text }) => text)
      .join(""),
  ).toHaveLength(200_000);
});
