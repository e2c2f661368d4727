// Seeded properties of whole byte streams, from clients and from tasks.
import { once } from "node:events";
import { setImmediate as turn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { connect, expectSoon, get, head, statuses } from "../testing/clients.ts";
import { edgeFor } from "../testing/edge.ts";
import { httpTask, tcpTask } from "../testing/tasks.ts";

vi.setConfig({ testTimeout: 180_000 });

const seed = 9112;
const MORE_THAN_THE_KERNEL_HOLDS = 12_000_000;
const bytes = (maxLength) =>
  fc.uint8Array({ maxLength, size: "max" }).map((array) => Buffer.from(array).toString("latin1"));
const word = fc.stringMatching(/^[a-z0-9]{1,12}$/);
/** Bodies that would be taken for a request, or for their own end, if the framing slipped. */
const piece = fc.oneof(bytes(200), fc.constantFrom(head("GET /smuggled"), "0\r\n\r\n", "\r\n")).filter(Boolean);

const requests = fc.array(
  fc.record({
    method: fc.constantFrom("GET", "POST", "PUT", "DELETE"),
    path: word,
    values: fc.array(word, { maxLength: 40, size: "max" }),
    framing: fc.constantFrom("none", "length", "chunks", "upgrade"),
    pieces: fc.array(piece, { maxLength: 3 }),
    trailer: fc.option(word, { nil: undefined }),
  }),
  { minLength: 1, maxLength: 4 },
);
const cuts = fc.array(fc.nat(), { maxLength: 30, size: "max" });

function encode({ method, path, values, framing, pieces, trailer }) {
  const start = (...fields) => head(`${method} /${path}`, ...values.map((value, i) => `X-${i}: ${value}`), ...fields);
  if (framing === "none") return start();
  if (framing === "upgrade") return start("Connection: Upgrade", "Upgrade: declined");
  if (framing === "length") return start(`Content-Length: ${pieces.join("").length}`) + pieces.join("");
  const chunks = pieces.map((text) => `${text.length.toString(16)}\r\n${text}\r\n`).join("");
  return `${start("Transfer-Encoding: chunked")}${chunks}0\r\n${trailer ? `X-Trailer: ${trailer}\r\n` : ""}\r\n`;
}

async function writeInPieces(socket, text, at) {
  const ends = [...new Set([...at.map((n) => n % text.length), text.length])].toSorted((a, b) => a - b);
  for (const [i, end] of ends.entries()) {
    socket.write(text.slice(ends[i - 1] ?? 0, end), "latin1");
    await turn();
    await turn();
  }
}

const mutations = fc.array(
  fc.record({
    at: fc.nat(),
    removed: fc.nat(3),
    added: fc.oneof(
      bytes(2),
      fc.constantFrom(
        "\r\n",
        "\n",
        " ",
        ":",
        "\0",
        "Content-Length: 3\r\n",
        "Transfer-Encoding: chunked\r\n",
        "HTTP/1.1 200 OK\r\n\r\n",
      ),
    ),
  }),
  { minLength: 1, maxLength: 3 },
);
const mutate = (text, edits) =>
  edits.reduce(
    (so, { at, removed, added }) => so.slice(0, at % so.length) + added + so.slice((at % so.length) + removed),
    text,
  );

/** A task that answers a request with its own path, and knows nothing of upgrades. */
const mirrorTask = () => httpTask(({ url }, response) => response.end(`<${url}>`));

test("however a valid stream is split, the task gets the same requests", async () => {
  const task = await mirrorTask();
  const { port } = await edgeFor([task], { protocol: "http" });
  const property = fc.asyncProperty(requests, cuts, async (sent, at) => {
    const client = await connect(port);
    // A connection is read in another way after its first request.
    if (at.length % 2) {
      client.write(head("GET /first"));
      await once(client.socket, "data");
      client.text = "";
    }
    task.requests.length = 0;
    await writeInPieces(client.socket, sent.map(encode).join(""), at);
    client.socket.end();
    expect(statuses(await client.ended)).toEqual(sent.map(() => 200));
    const seen = task.requests.map(({ method, url, headers, body, trailers }) => {
      const values = Object.entries(headers).flatMap(([name, value]) => (/^x-\d/.test(name) ? [value] : []));
      return { method, url, values, body, trailer: trailers["x-trailer"] };
    });
    expect(seen).toEqual(
      sent.map(({ method, path, values, framing, pieces, trailer }) => ({
        method,
        url: `/${path}`,
        values,
        body: framing === "length" || framing === "chunks" ? pieces.join("") : "",
        trailer: framing === "chunks" ? trailer : undefined,
      })),
    );
  });
  await fc.assert(property, { seed, numRuns: 150 });
});

test("a mutated stream reaches the task only as whole, checked requests, and no other client's answer changes", async () => {
  const task = await mirrorTask();
  const edge = await edgeFor([task], { protocol: "http" });
  const property = fc.asyncProperty(requests, mutations, cuts, async (sent, edits, at) => {
    task.requests.length = 0;
    const client = await connect(edge.port);
    const during = get(edge.port, "/private/1");
    await writeInPieces(client.socket, mutate(sent.map(encode).join(""), edits), at.slice(0, 4));
    client.socket.end();
    expect(await client.ended).not.toContain("/private/");
    expect([(await during).text, (await get(edge.port, "/private/2")).text]).toEqual(["</private/1>", "</private/2>"]);
    expect(task.requests.filter(({ headers }) => headers["x-forwarded-for"] !== "127.0.0.1")).toEqual([]);
  });
  await fc.assert(property, { seed, numRuns: 250 });
  await edge.publish([]);
  await expectSoon(() => edge.proxy.report().inFlight).toEqual({});
});

test("a mutated answer goes to its own client or to none, and leaves nothing in flight", async () => {
  const answers = [
    "Content-Length: 6\r\n\r\nsecret",
    "Transfer-Encoding: chunked\r\n\r\n6\r\nsecret\r\n0\r\nA: b\r\n\r\n",
  ];
  let script = "";
  const task = await tcpTask((socket) =>
    socket.on("data", (data) => {
      if (data.includes("/other")) return socket.write("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nother");
      return socket.end(script, "latin1");
    }),
  );
  const edge = await edgeFor([task], { protocol: "http" });
  const property = fc.asyncProperty(fc.constantFrom(...answers), mutations, async (answer, edits) => {
    script = mutate(`HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\n${answer}`, edits);
    const client = await connect(edge.port, head("GET /", "Connection: close"));
    expect(await client.ended).toMatch(/^(HTTP\/1\.1 \d{3} |$)/);
    client.socket.destroy();
    expect((await get(edge.port, "/other")).text).toBe("other");
  });
  await fc.assert(property, { seed, numRuns: 250 });
  await edge.publish([]);
  expect(edge.proxy.report().inFlight).toEqual({});
});

test("large answers of known length stay apart, however they are split and whoever reads slowly", async () => {
  const bodyOf = (id: number, length: number) => Buffer.alloc(length, `${id}\r\n\r\n`).toString("latin1");
  const answer = fc.record({
    length: fc.oneof(fc.integer({ min: 16_000, max: 300_000 }), fc.constant(MORE_THAN_THE_KERNEL_HOLDS)),
    cuts: fc.array(fc.oneof(fc.nat(90), fc.nat(200_000)), { maxLength: 3 }),
    ending: fc.constantFrom("exact", "exact", "surplus", "short"),
    isSlow: fc.boolean(),
  });
  let plans;
  const task = await tcpTask((socket) =>
    socket.on("data", async (data) => {
      const id = Number(/GET \/(\d+)/.exec(String(data))![1]);
      const { length, cuts, ending } = plans[id];
      const body = { exact: bodyOf(id, length), surplus: `${bodyOf(id, length)}x`, short: bodyOf(id, length - 1) };
      const text = `HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: ${length}\r\n\r\n${body[ending]}`;
      let from = 0;
      for (const cut of cuts.filter((at) => at < length).toSorted((a, b) => a - b)) {
        socket.write(text.slice(from, (from = cut)), "latin1");
        await turn();
      }
      socket[ending === "exact" ? "write" : "end"](text.slice(from), "latin1");
    }),
  );
  const edge = await edgeFor([task], { protocol: "http" });
  const property = fc.asyncProperty(fc.array(answer, { minLength: 4, maxLength: 8 }), async (drawn) => {
    plans = drawn;
    const clients = await Promise.all(
      drawn.map((_, id) => connect(edge.port, head(`GET /${id}`, "Connection: close"))),
    );
    const readAll = (isSlow: boolean) =>
      Promise.all(
        clients.map(async ({ socket, ended }, id) => {
          if (drawn[id]!.isSlow !== isSlow) return;
          socket.resume();
          const text = await ended;
          const expected = bodyOf(id, drawn[id]!.length);
          const body = text.slice(text.indexOf("\r\n\r\n", text.indexOf("200 OK")) + 4);
          expect(drawn[id]!.ending === "short" ? expected.slice(0, -1).startsWith(body) : body === expected).toBe(true);
          socket.destroy();
        }),
      );
    for (const [id, { socket }] of clients.entries()) if (drawn[id]!.isSlow) socket.pause();
    await readAll(false);
    await readAll(true);
  });
  await fc.assert(property, { seed, numRuns: 15, endOnFailure: true });
});
