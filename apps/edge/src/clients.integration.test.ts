// Programs that users really have, through the edge.
import { once } from "node:events";
import { chownSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { Daemon, freePort, run, scratchFolder, startRedisProcess, until } from "@baton/infra/bed";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { makeCertificate } from "./testing/certificates.ts";
import { content, edgeFor, routed, startProxy } from "./testing/edge.ts";
import { httpTask, startTask } from "./testing/tasks.ts";

const folder = scratchFolder("clients");
const file = (name, text) => (writeFileSync(join(folder, name), text), join(folder, name));
const { cert, key } = makeCertificate("localhost");

async function siteFor(task) {
  const edge = startProxy();
  await edge.route(
    routed([task], { host: "localhost", plainHttp: "serve", tls: { certificate: content(cert), key: content(key) } }),
  );
  return edge.ports;
}

test.each([
  ["http", "--http1.0", "1.1"],
  ["http", "--http1.1", "1.1"],
  ["http", "--http2", "1.1"],
  ["http", "--http2-prior-knowledge", "2"],
  ["https", "--http1.1", "1.1"],
  ["https", "--http2", "2"],
])("curl uploads by %s with %s", async (scheme, flag, version) => {
  const task = await httpTask();
  const url = `${scheme}://localhost:${(await siteFor(task))[scheme]}/`;
  const upload = file("upload", "u".repeat(3_000_000));
  const output = await run(
    "curl",
    "-4sS",
    "--noproxy",
    "*",
    flag,
    "--cacert",
    file("ca.pem", cert),
    "-T",
    upload,
    "-w",
    " %{http_version}",
    url,
  );
  expect([output, task.requests[0].body.length]).toEqual([`${task.name} ${version}`, 3_000_000]);
});

test.each(["http", "https"])("nghttp sends many requests at once by %s", async (scheme) => {
  const task = await httpTask((_request, response) => response.end("x".repeat(10_000)));
  const output = await run("nghttp", "-m", "50", `${scheme}://localhost:${(await siteFor(task))[scheme]}/`);
  expect([output.length, task.requests.length]).toEqual([500_000, 50]);
});

test.each([
  ["ws", "http"],
  ["wss", "https"],
])("the ws package talks by %s", async (scheme, listener) => {
  const server = createServer();
  new WebSocketServer({ server }).on("connection", (socket) =>
    socket.on("message", (data) => socket.send(data)).send("welcome"),
  );
  const socket = new WebSocket(`${scheme}://localhost:${(await siteFor(await startTask(server)))[listener]}/`, {
    ca: cert,
    family: 4,
  });
  expect(String((await once(socket, "message"))[0])).toBe("welcome");
  const large = Buffer.from(Array.from({ length: 5_000_000 }, (_, i) => i % 251));
  socket.send(large);
  expect((await once(socket, "message"))[0].equals(large)).toBe(true);
  socket.close(4000);
  expect((await once(socket, "close"))[0]).toBe(4000);
});

test("redis-cli works on a port with no declared protocol", async () => {
  const { host, port } = await startRedisProcess();
  const edge = await edgeFor([{ name: "redis", address: host, port }], { protocol: "any" });
  const cli = (...words) => run("redis-cli", "-p", `${edge.port}`, ...words);
  expect([await cli("SET", "a", "1"), await cli("GET", "a")]).toEqual(["OK\n", "1\n"]);
});

test("psql works on a port with no declared protocol", async () => {
  // Debian keeps the server's programs off the PATH, and they refuse to run as root.
  const debian = "/usr/lib/postgresql";
  const program = (name) => (existsSync(debian) ? join(debian, readdirSync(debian).at(-1), "bin", name) : name);
  const [data, port, nobody] = [scratchFolder("postgres"), await freePort(), 65_534];
  const asUser = process.getuid() === 0 ? ["setpriv", `--reuid=${nobody}`, `--regid=${nobody}`, "--clear-groups"] : [];
  if (asUser.length > 0) chownSync(data, nobody, nobody);
  await run(...asUser, program("initdb"), "--no-sync", "--no-locale", "-A", "trust", "-U", "shop", data);
  const daemon = new Daemon("postgres", [
    ...asUser,
    program("postgres"),
    "-D",
    data,
    "-h",
    "127.0.0.1",
    "-p",
    `${port}`,
    "-k",
    data,
  ]);
  onTestFinished(() => daemon.stop("SIGINT"));
  await daemon.unlessEnded(until("PostgreSQL", () => daemon.output().includes("ready to accept connections")));

  const edge = await edgeFor([{ name: "postgres", port }], { protocol: "any" });
  const output = await run(
    program("psql"),
    `postgresql://shop@127.0.0.1:${edge.port}/postgres`,
    "-XAtc",
    "select repeat('x', 500000)",
  );
  expect(output.trim()).toHaveLength(500_000);
});
