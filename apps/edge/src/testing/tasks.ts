import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import { onTestFinished } from "vitest";

let count = 0;

export async function startTask(server, address = "127.0.0.1") {
  const task = {
    name: `task-${++count}`,
    address,
    port: 0,
    sockets: new Set(),
    connections: 0,
    requests: [],
    stop() {
      server.close();
      for (const socket of task.sockets) socket.destroy();
    },
  };
  server.on("connection", (socket) => {
    task.connections++;
    task.sockets.add(socket.on("error", () => {}).on("close", () => task.sockets.delete(socket)));
  });
  await once(server.listen(0, address), "listening");
  task.port = server.address().port;
  onTestFinished(() => task.stop());
  return task;
}

async function recordingTask(createServer, answer) {
  const task = await startTask(
    createServer((request, response) => {
      const chunks = [];
      request.on("error", () => {}).on("data", (chunk) => chunks.push(chunk));
      request.on("end", () => {
        if (request.aborted) return;
        const { method, url, headers, trailers } = request;
        task.requests.push({ method, url, headers, trailers, body: Buffer.concat(chunks).toString("latin1") });
        if (answer) answer(request, response, task);
        else response.end(task.name);
      });
    }),
  );
  return task;
}

/** Records each whole request, then answers with its own name unless told how. */
export const httpTask = (answer) =>
  recordingTask((handler) => http.createServer({ maxHeaderSize: 100_000 }, handler), answer);
export const h2cTask = (answer) => recordingTask(http2.createServer, answer);
export const streamingTask = (handler) => startTask(http.createServer(handler));
export const tcpTask = (onConnection) => startTask(net.createServer({ allowHalfOpen: true }, onConnection));

/** Answers each head with these bytes. */
export const scriptedTask = (bytes, { close = false } = {}) =>
  tcpTask((socket) => {
    socket.on("end", () => socket.end());
    socket.on("data", (data) => data.includes(" HTTP/1.1\r\n") && socket[close ? "end" : "write"](bytes, "latin1"));
  });

/** Keeps every request waiting until `finish`. */
export async function slowTask(start = httpTask) {
  const waiting = [];
  const task = await start((_request, response) => waiting.push(response));
  return Object.assign(task, {
    waiting,
    finish: (n = Infinity) => waiting.splice(0, n).forEach((response) => response.end(task.name)),
  });
}

/** A task that refuses connections. One connection stays open, so that no other test is given its port. */
export async function stoppedTask() {
  const server = net.createServer();
  const task = await startTask(server);
  net.connect(task.port, task.address).on("error", () => {});
  await once(server, "connection");
  server.close();
  return task;
}
