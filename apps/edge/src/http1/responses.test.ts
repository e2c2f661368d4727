// What both implementations must read from a task's bytes, however those are split.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { llhttpParsers } from "./llhttp.ts";
import { nodeHttpParsers } from "./node-http.ts";
import { takeChunks } from "./parser.ts";

const CHUNKED = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

describe.each([
  ["llhttp", llhttpParsers],
  ["node:http", nodeHttpParsers],
])("%s", (_name, parsers) => {
  /** Like a connection, it overwrites each read before the next. */
  async function read(text, cuts = []) {
    const parser = parsers.forResponses(1000);
    parser.expectAnswerTo("GET");
    // node:http takes its socket a tick late.
    await new Promise((done) => process.nextTick(done));
    const ends = [...new Set([...cuts.map((cut) => 1 + (cut % text.length)), text.length])].toSorted((a, b) => a - b);
    let [body, isValid] = ["", true];
    for (const [i, end] of ends.entries()) {
      const data = Buffer.from(text.slice(ends[i - 1] ?? 0, end), "latin1");
      isValid &&= parser.feedResponse(data) === undefined;
      body += Buffer.concat(parser.messages.flatMap(takeChunks)).toString("latin1");
      data.fill(0);
    }
    parser.close();
    const { messages } = parser;
    return { isValid, body, statuses: messages.map(({ status }) => status), trailers: messages.at(-1)?.trailers };
  }

  test("a chunked answer is read the same wherever it is cut", async () => {
    const piece = fc.oneof(
      fc.string({ minLength: 1, maxLength: 40 }),
      fc.constantFrom("\r\n", "0\r\n\r\n", "\xff", "large".repeat(4000)),
    );
    const chunks = fc.array(fc.tuple(piece, fc.constantFrom("", "000"), fc.constantFrom("", ";a=b")));
    const cuts = fc.oneof(fc.constant([]), fc.array(fc.nat(), { maxLength: 100, size: "max" }));
    const property = fc.asyncProperty(chunks, fc.boolean(), cuts, async (sent, hasTrailer, at) => {
      const body = sent.map(([text, zeros, more]) => `${zeros}${text.length.toString(16)}${more}\r\n${text}\r\n`);
      const text = `HTTP/1.1 103 X\r\n\r\n${CHUNKED}${body.join("")}0\r\n${hasTrailer ? "A: b\r\n" : ""}\r\n`;
      expect(await read(text, at)).toEqual({
        isValid: true,
        body: sent.map(([part]) => part).join(""),
        statuses: [103, 200],
        trailers: hasTrailer ? ["A", "b"] : [],
      });
    });
    await fc.assert(property, { seed: 9112, numRuns: 200 });
  });

  test("an answer that closes its connection may have trailers, and its last line may be cut", async () => {
    const start = "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n";
    expect(await read(`${start}A: b\r\n\r\n`)).toMatchObject({ isValid: true, body: "x", trailers: ["A", "b"] });
    expect(await read(`${start}\r\n`, [start.length])).toMatchObject({ isValid: true, body: "x", trailers: [] });
  });

  test.each([
    ["no size", "\r\nx\r\n0\r\n\r\n"],
    ["a signed size", "+1\r\nx\r\n0\r\n\r\n"],
    ["a size with a prefix", "0x1\r\nx\r\n0\r\n\r\n"],
    ["a size beyond counting", "10000000000000001\r\nx\r\n0\r\n\r\n"],
    ["a bare line feed after its size", "1\nx\r\n0\r\n\r\n"],
    ["more bytes than its size", "1\r\nxy\r\n0\r\n\r\n"],
    ["an endless extension", `1;${"a".repeat(20_000)}`],
    ["a malformed trailer", "0\r\nA b\r\n\r\n"],
    ["trailers over the limit", `0\r\nA: ${"b".repeat(1000)}\r\n\r\n`],
  ])("a chunk with %s is invalid, and its answer is never complete", async (_what, body) => {
    expect(await read(CHUNKED + body)).toMatchObject({ isValid: false, trailers: undefined });
  });
});
