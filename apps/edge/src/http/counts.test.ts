import { expect, test } from "vitest";
import { connect, expectSoon, get, head } from "../testing/clients.ts";
import { edgeFor } from "../testing/edge.ts";
import { httpTask, scriptedTask, slowTask, stoppedTask } from "../testing/tasks.ts";

test("each request counts once for its service, however many tasks it tried", async () => {
  const task = await httpTask(({ url }, response) => response.writeHead(Number(url.slice(1))).end());
  const edge = await edgeFor([await stoppedTask(), task]);
  for (const status of [200, 204, 302, 404, 500]) await get(edge.port, `/${status}`);
  await edge.publish([], { protocol: "http" });
  expect((await get(edge.port)).status).toBe(503);

  const counts = edge.proxy.takeCounts().get("shop_web");
  expect(counts).toMatchObject({ statuses: [0, 2, 1, 1, 2], errors: 2 });
  expect(counts.latency.reduce((sum, count) => sum + count)).toBe(6);
  expect(counts.latencySumMs).toBeGreaterThan(0);
  expect(edge.proxy.takeCounts().size).toBe(0);
});

test("an answer that the task breaks off is an error", async () => {
  const edge = await edgeFor([await scriptedTask("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", { close: true })]);
  await expect(get(edge.port)).rejects.toThrow(/aborted|hang up|ECONNRESET/);
  expect(edge.proxy.takeCounts().get("shop_web")).toMatchObject({ statuses: [0, 1, 0, 0, 0], errors: 1 });
});

test("a client that leaves before its answer is no error", async () => {
  const task = await slowTask();
  const edge = await edgeFor([task]);
  const client = await connect(edge.port, head("GET /"));
  await expectSoon(() => task.waiting).toHaveLength(1);
  client.socket.resetAndDestroy();
  await expectSoon(() => edge.proxy.takeCounts().get("shop_web")).toMatchObject({
    statuses: [0, 0, 0, 1, 0],
    errors: 0,
  });
});
