import { METHODS } from "node:http";
import { expect, test } from "vitest";
import { connectHttp2, head, request, statuses, talk } from "../testing/clients.ts";
import { edgeFor } from "../testing/edge.ts";
import { httpTask, tcpTask } from "../testing/tasks.ts";

test("every method that Node knows reaches the task under its own name", async () => {
  const task = await httpTask();
  const { port } = await edgeFor([task]);
  const methods = METHODS.filter((method) => method !== "CONNECT");
  await talk(port, methods.map((method) => head(`${method} /`)).join("") + head("GET /", "Connection: close"));
  expect(task.requests.map(({ method }) => method)).toEqual([...methods, "GET"]);
});

test("a method of another protocol that llhttp knows gets 400", async () => {
  const task = await httpTask();
  const { port } = await edgeFor([task]);
  expect(statuses(await talk(port, head("DESCRIBE /")))).toEqual([400]);
  expect(task.requests).toEqual([]);
});

test("a QUERY keeps its body, and is sent again if its task closes", async () => {
  const [closing, task] = [await tcpTask((socket) => socket.on("data", () => socket.destroy())), await httpTask()];
  const { port } = await edgeFor([closing, task]);
  await request(port, { method: "QUERY", body: "one" });
  await connectHttp2(`http://127.0.0.1:${port}`).ask({ ":method": "QUERY" }, "two");
  expect(closing.connections).toBeGreaterThan(0);
  expect(task.requests).toMatchObject([
    { method: "QUERY", body: "one" },
    { method: "QUERY", body: "two" },
  ]);
});
