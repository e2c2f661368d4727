import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

/** Answers the two questions that `node add` asks, as Docker would. Returns its endpoint. */
export async function startStandInEngine(info: Record<string, unknown> = {}) {
  const server = createServer((request, response) => {
    response.setHeader("content-type", "application/json").setHeader("api-version", "1.41");
    const facts = { ID: "one", Name: "host", ServerVersion: "20.10.24", OSType: "linux", OperatingSystem: "Debian" };
    const machine = { KernelVersion: "6.1", Architecture: "x86_64", NCPU: 2, MemTotal: 2 ** 30 };
    const version = { ApiVersion: "1.41", MinAPIVersion: "1.12", Version: "20.10.24" };
    response.end(JSON.stringify(request.url?.includes("/info") ? { ...facts, ...machine, ...info } : version));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => void server.close().closeAllConnections();
  onTestFinished(close);
  return { endpoint: `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`, close };
}
