// The app that the tests deploy. `AppSettings` in ../app.ts describes its environment.
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

const { env } = process;
const milliseconds = (name) => Number(env[name] ?? 0);
const identity = { version: env.VERSION ?? "", container: hostname() };
let healthy = env.HEALTHY !== "false" && !(env.SICKENED_BY && existsSync(env.SICKENED_BY));
let warm = false;

if (env.BROKEN_BY && existsSync(env.BROKEN_BY)) process.exit(1);
process.on("SIGTERM", () => setTimeout(() => process.exit(0), milliseconds("SHUTDOWN_MS")));

const faults = {
  "/sicken": () => (healthy = false),
  "/exit": () => process.exit(1),
  "/hang": () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
};

async function answer(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://app");
  let bytes = 0;
  for await (const chunk of request) bytes += chunk.length;
  if (pathname === "/slow") await sleep(Number(searchParams.get("ms")));
  if (pathname in faults) response.on("finish", () => setTimeout(() => faults[pathname](), 50));
  if (pathname === "/big-headers") response.setHeader("x-padding", "x".repeat(70_000));
  response.statusCode = !warm || (pathname === "/health" && !healthy) ? 503 : 200;
  if (env.STATUS && pathname !== "/health") response.statusCode = Number(env.STATUS);
  response.end(JSON.stringify({ ...identity, bytes, ...(pathname === "/headers" && { headers: request.headers }) }));
}

const server = createServer((request, response) => void answer(request, response).catch(() => response.destroy()));
server.keepAliveTimeout = 0;
server.on("upgrade", (_request, socket) => {
  const head = ["HTTP/1.1 101 Switching Protocols", "Connection: upgrade", "Upgrade: websocket"];
  socket.write([...head, `X-Version: ${identity.version}`, "", ""].join("\r\n"));
  socket.on("error", () => socket.destroy()).pipe(socket);
});

await sleep(milliseconds("BOOT_MS"));
server.listen(Number(env.PORT ?? 80), () => {
  console.log(`${identity.version} is listening`);
  setTimeout(() => (warm = true), milliseconds("WARM_MS"));
  if (env.EXIT_AFTER_MS) setTimeout(() => process.exit(Number(env.EXIT_CODE ?? 1)), milliseconds("EXIT_AFTER_MS"));
});
