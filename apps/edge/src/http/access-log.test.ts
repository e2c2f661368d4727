import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect, connectHttp2, get, head, talk } from "../testing/clients.ts";
import { edgeFor } from "../testing/edge.ts";
import { httpTask } from "../testing/tasks.ts";

async function loggingEdge(limits = {}) {
  const folder = mkdtempSync(join(tmpdir(), "edge-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "access.log");
  const { port, proxy } = await edgeFor([await httpTask()], { env: { BATON_ACCESS_LOG: file }, limits });
  const lines = async () => {
    await proxy.close();
    return readFileSync(file, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  };
  return { port, lines };
}

test("each rejected request has one line, with what is known of it and the status that it got", async () => {
  const { port, lines } = await loggingEdge({ headMs: 250, stallMs: 250 });
  await talk(port, head("GET /", "A : 1"));
  await talk(port, head("GET /", `A: ${"a".repeat(33 * 1024)}`));
  await talk(port, head(`GET /${"p".repeat(999)}?token=secret`, "Host: other.test", 'User-Agent: a"b'));
  await talk(port, head("GET http://user:secret@shop.test/"));
  await talk(port, "GET / HTTP/1.1\r\nA: ");
  await talk(port, head("POST /stalled", "Content-Length: 1"));
  await connectHttp2(`http://127.0.0.1:${port}`).ask({ ":path": "/h2?secret", ":authority": "a.test", host: "b.test" });

  const logged = await lines();
  expect(logged).toMatchObject([
    { status: 400, error: "malformed", client: "127.0.0.1", scheme: "http", time: expect.any(Number) },
    { status: 431, error: "head-too-large" },
    { status: 400, error: "bad-host", method: "GET", host: "shop.test", path: `/${"p".repeat(255)}`, userAgent: 'a"b' },
    { status: 400, error: "bad-host" },
    { status: 408, error: "too-slow" },
    { status: 408, error: "too-slow", path: "/stalled", service: "shop_web" },
    { status: 400, error: "bad-host", host: "a.test", path: "/h2" },
  ]);
  expect(JSON.stringify(logged)).not.toContain("secret");
});

test("a connection over the limit has a line", async () => {
  const { port, lines } = await loggingEdge({ connections: 1 });
  await (await connect(port, head("GET /"))).received("200 OK");
  await get(port);
  expect(await lines()).toMatchObject([{ status: 200 }, { status: 503, error: "too-many-connections" }]);
});
