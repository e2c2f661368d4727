import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import zlib from "node:zlib";
import { expect, test } from "vitest";
import { connectHttp2, expectSoon, get, request, writeUntilBlocked } from "../testing/clients.ts";
import { content } from "../testing/edge.ts";
import { siteWith } from "../testing/site.ts";
import { streamingTask } from "../testing/tasks.ts";
import { MAX_COMPRESSORS } from "./compress.ts";

const TEXT = "All work and no play. ".repeat(10_000);
const compress = { kind: "compress" };
const gzip = { "accept-encoding": "gzip" };
const unpackers = { gzip: zlib.gunzipSync, br: zlib.brotliDecompressSync, zstd: zlib.zstdDecompressSync };
const unpacked = ({ headers, text }) => {
  const bytes = Buffer.from(text, "latin1");
  return (unpackers[headers["content-encoding"]]?.(bytes) ?? bytes).toString();
};

const serving =
  (headers = {}, body = TEXT, status = 200) =>
  (_request, response) =>
    response.writeHead(status, { "content-type": "text/html", "content-length": body.length, ...headers }).end(body);

async function open(port, headers = gzip) {
  const [response] = await once(http.get({ host: "127.0.0.1", port, agent: false, headers }), "response");
  return response.on("error", () => {});
}

test("each client gets the best encoding that it accepts, by HTTP/1 and HTTP/2", async () => {
  const { port, url } = await siteWith([compress], { answer: serving() });
  const { ask } = connectHttp2(url);
  const expected = {
    gzip: "gzip",
    "gzip, deflate, br": "br",
    "gzip, br, zstd": unpackers.zstd ? "zstd" : "br",
    "br;q=0.5, gzip": "gzip",
    "gzip;q=0": undefined,
    "identity, gzip;q=0.5": undefined,
    "": undefined,
  };
  for (const [accepted, encoding] of Object.entries(expected)) {
    const headers = { "accept-encoding": accepted };
    for (const answer of [await get(port, "/", headers), await ask(headers)]) {
      expect([answer.headers["content-encoding"], answer.headers.vary], accepted).toEqual([
        encoding,
        "Accept-Encoding",
      ]);
      expect([unpacked(answer) === TEXT, answer.text.length < TEXT.length / 10]).toEqual([
        true,
        encoding !== undefined,
      ]);
    }
  }
});

test("a compressed answer has a weak ETag, also in its 304, and offers no ranges", async () => {
  const own = { etag: '"v1"', "accept-ranges": "bytes", vary: "Cookie" };
  const answer = (incoming, response) =>
    incoming.headers["if-none-match"] ? response.writeHead(304, own).end() : serving(own)(incoming, response);
  const { port } = await siteWith([compress], { answer });
  const { headers } = await get(port, "/", gzip);
  expect(headers).toMatchObject({ etag: 'W/"v1"', vary: "Cookie, Accept-Encoding" });
  expect([headers["accept-ranges"], headers["content-length"]]).toEqual([undefined, undefined]);
  expect((await get(port)).headers).toMatchObject({ etag: '"v1"', "accept-ranges": "bytes" });
  for (const etag of ['W/"v1"', '"v1"'])
    expect(await get(port, "/", { ...gzip, "if-none-match": etag })).toMatchObject({ status: 304, headers: { etag } });
});

test.each([
  ["a small body", serving({}, "x".repeat(1023))],
  ["an image", serving({ "content-type": "image/png" })],
  ["an event stream", serving({ "content-type": "text/event-stream" })],
  ["a range", serving({ "content-range": `bytes 0-${TEXT.length - 1}/999999` }, TEXT, 206)],
  ["an answer with no-transform", serving({ "cache-control": "public, No-Transform" })],
  ["a request with no-transform", serving(), { headers: { ...gzip, "cache-control": "no-transform" } }],
  ["HEAD", serving(), { method: "HEAD" }],
  ["an excluded type", serving({ "content-type": "text/csv; charset=utf-8" })],
])("%s is left as it is", async (_name, answer, options = {}) => {
  const { port } = await siteWith([{ ...compress, excludedTypes: ["text/csv"] }], { answer });
  const { headers } = await request(port, { headers: gzip, ...options });
  expect([headers["content-encoding"], Number(headers["content-length"]) >= 1023]).toEqual([undefined, true]);
});

test.each([
  [undefined, "gzip"],
  [["text/html"], undefined],
])("with the types %j, an answer that names no type has the encoding %s", async (types, encoding) => {
  const { port } = await siteWith([{ ...compress, types }], { answer: (_request, response) => response.end(TEXT) });
  const answer = await get(port, "/", gzip);
  expect([answer.headers["content-encoding"], unpacked(answer) === TEXT]).toEqual([encoding, true]);
});

test("an answer that is encoded already is not encoded again", async () => {
  const packed = zlib.gzipSync(randomBytes(5000).toString("hex"));
  const { port } = await siteWith([compress], { answer: serving({ "content-encoding": "gzip" }, packed) });
  expect((await get(port, "/", { "accept-encoding": "br, gzip" })).text).toBe(packed.toString("latin1"));
});

const streams = { gzip: zlib.createGunzip, br: zlib.createBrotliDecompress, zstd: zlib.createZstdDecompress };
const encodings = Object.keys(streams).filter((name) => streams[name]);

test.each(encodings)("with %s, each part arrives before the next is written, and trailers follow", async (encoding) => {
  let outgoing;
  const task = await streamingTask((_request, response) => {
    outgoing = response.writeHead(200, { "content-type": "application/x-ndjson" });
    outgoing.flushHeaders();
  });
  const response = await open((await siteWith([compress], { task })).port, { "accept-encoding": encoding });
  const lines = response.pipe(streams[encoding]());
  for (const line of ["one\n", "two\n"]) {
    outgoing.write(line);
    expect(String(await once(lines, "data"))).toBe(line);
  }
  outgoing.addTrailers({ checksum: "3" });
  outgoing.end();
  await once(response, "end");
  expect(response.trailers).toEqual({ checksum: "3" });
});

test("a client that does not read holds the task back, and then gets everything", async () => {
  let outgoing;
  const task = await streamingTask((_request, response) =>
    (outgoing = response.writeHead(200, { "content-type": "text/plain" })).flushHeaders(),
  );
  const response = await open((await siteWith([compress], { task })).port);
  // Larger than the compressor's window, so that it does not shrink.
  const noise = randomBytes(1 << 20);
  let sent = 0;
  const write = outgoing.write.bind(outgoing);
  outgoing.write = () => {
    sent += noise.length;
    return write(noise);
  };
  const limit = 256 << 20;
  expect(await writeUntilBlocked(outgoing, limit)).toBeLessThan(limit / 4);
  outgoing.end();
  let received = 0;
  for await (const chunk of response.pipe(zlib.createGunzip())) received += chunk.length;
  expect(received).toBe(sent);
});

test("an answer that the task cuts does not look complete", async () => {
  let outgoing;
  const task = await streamingTask((_request, response) =>
    (outgoing = response.writeHead(200, { "content-type": "text/plain" })).write(TEXT),
  );
  const response = await open((await siteWith([compress], { task })).port);
  outgoing.destroy();
  await expect(response.toArray()).rejects.toThrow("aborted");
});

test("only so many answers are compressed at once, and those that are left or replaced make room", async () => {
  const task = await streamingTask(({ url }, response) =>
    response.writeHead(url === "/missing" ? 404 : 200, { "content-type": "text/plain" }).write("x"),
  );
  const page = { kind: "error-file", statuses: [{ from: 404, to: 404 }], page: content("gone"), type: "text/html" };
  const { port } = await siteWith([page, compress], { task });
  expect((await get(port, "/missing", gzip)).text).toBe("gone");
  const responses = [];
  for (let i = 0; i <= MAX_COMPRESSORS; i++) responses.push(await open(port));
  expect(responses.filter(({ headers }) => headers["content-encoding"])).toHaveLength(MAX_COMPRESSORS);
  for (const response of responses) response.destroy();
  await expectSoon(async () => (await open(port)).headers["content-encoding"]).toBe("gzip");
});
