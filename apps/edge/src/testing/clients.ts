import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";

export const expectSoon = (read, timeout = 10_000) => expect.poll(read, { timeout, interval: 10 });

/** Rejects if the answer is cut. */
export function request(port, { body, secure = false, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const outgoing = (secure ? https : http).request(
      { host: "127.0.0.1", port, agent: false, ...options },
      (response) => {
        const { statusCode: status, headers, socket } = response;
        const certificate = socket.getPeerCertificate?.();
        response.toArray().then((chunks) => {
          resolve({
            status,
            headers,
            trailers: response.trailers,
            text: Buffer.concat(chunks).toString("latin1"),
            certificate,
          });
        }, reject);
      },
    );
    outgoing.on("error", reject).end(body);
  });
}

export const get = (port, path = "/", headers = {}) => request(port, { path, headers });
export const post = (port, body = "x") => request(port, { method: "POST", body });

export async function connect(port, first) {
  const socket = net.connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });
  const client = {
    socket,
    text: "",
    error: undefined,
    write: (text) => socket.write(text, "latin1"),
    /** Everything received, once the edge has closed its side. */
    ended: new Promise((resolve) => {
      socket.on("end", () => resolve(client.text)).on("close", () => resolve(client.text));
    }),
    received: (text) => expectSoon(() => client.text).toContain(text),
  };
  socket
    .on("data", (data) => (client.text += data.toString("latin1")))
    .on("error", (error) => (client.error = error.code));
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");
  if (first !== undefined) client.write(first);
  return client;
}

export const talk = async (port, text) => (await connect(port, text)).ended;
export const head = (line, ...fields) => [`${line} HTTP/1.1`, "Host: shop.test", ...fields, "", ""].join("\r\n");
export const statuses = (text) => [...text.matchAll(/HTTP\/1\.1 (\d{3}) /g)].map(([, status]) => Number(status));

/** Writes until the reader stops taking it, and says how much that was. */
export async function writeUntilBlocked(stream, limit) {
  const block = Buffer.alloc(1 << 20);
  let sent = 0;
  for (; sent < limit; sent += block.length) {
    if (!stream.write(block) && (await Promise.race([once(stream, "drain"), sleep(300, "blocked")])) === "blocked")
      break;
  }
  return sent;
}

export function connectHttp2(url, options = {}) {
  const session = http2.connect(url, options).on("error", () => {});
  onTestFinished(() => session.destroy());
  const ask = (headers = {}, body) =>
    new Promise((resolve, reject) => {
      const answer = { text: "" };
      const stream = session.request(headers, { endStream: body === undefined }).on("error", reject);
      stream.on("response", (fields) => Object.assign(answer, { status: fields[":status"], headers: fields }));
      stream.on("trailers", (trailers) => Object.assign(answer, { trailers }));
      stream.on("data", (chunk) => (answer.text += chunk.toString("latin1")));
      stream.on("close", () => (stream.rstCode ? reject(new Error(`reset with ${stream.rstCode}`)) : resolve(answer)));
      if (body !== undefined) stream.end(body);
    });
  return { session, ask };
}
