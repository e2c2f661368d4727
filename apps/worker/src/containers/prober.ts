import { get } from "node:http";
import { connect } from "node:net";
import type { SocketAddress } from "@baton/core";
import { hostId } from "@baton/store";
import type { Prober, ProbeResult } from "../context.ts";

const TIMEOUT_MS = 2000;
/** Docker's proxy accepts for a published port before the app listens, and then closes within this time. */
const PROXY_CLOSE_MS = 150;

function failure({ code, message }: NodeJS.ErrnoException): ProbeResult {
  const isRefused = code === "ECONNREFUSED";
  return { passed: false, output: isRefused ? "nothing listens there" : message, isRefused };
}

function accepts({ address, port }: SocketAddress, { viaProxy }: { viaProxy: boolean }): Promise<ProbeResult> {
  const socket = connect({ host: address, port, timeout: TIMEOUT_MS });
  return new Promise<ProbeResult>((resolve) => {
    const accepted = (): void => resolve({ passed: true, output: "accepts connections" });
    socket.on("connect", () => (viaProxy ? socket.setTimeout(PROXY_CLOSE_MS) : accepted()));
    socket.on("data", accepted);
    // A busy process runs timers before it reads sockets, so wait one turn for a close that has already arrived.
    socket.on("timeout", () =>
      socket.connecting ? resolve({ passed: false, output: `no answer from ${address}` }) : setImmediate(accepted),
    );
    socket.on("end", () => resolve({ passed: false, output: "nothing listens there" }));
    socket.on("error", (error) => resolve(failure(error)));
  }).finally(() => socket.destroy());
}

function answers({ address, port }: SocketAddress, path: string): Promise<ProbeResult> {
  // Frameworks that check the Host header allow this name, and not a container's address.
  const headers = { host: "localhost", "user-agent": "baton-probe" };
  const request = get({ host: address, port, path, headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) });
  return new Promise<ProbeResult>((resolve) => {
    request.on("response", ({ statusCode = 0 }) =>
      resolve({ passed: statusCode >= 200 && statusCode < 400, output: `status ${statusCode}` }),
    );
    request.on("error", (error) =>
      resolve(error.name === "AbortError" ? { passed: false, output: "no answer in 2 s" } : failure(error)),
    );
  }).finally(() => request.destroy());
}

export const networkProber = (): Prober => ({ host: hostId(), accepts, answers });
