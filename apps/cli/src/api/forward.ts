import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import type { ExecResult } from "@baton/api/client";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "../cli-error.ts";
import { warn } from "../terminal/output.ts";
import { BROKEN, openSocket, passInput, passOutput } from "./attach.ts";
import { asCliError } from "./failures.ts";

/** Each costs the node three small processes. */
const MAX_CONNECTIONS = 100;

type Address = Parameters<typeof openSocket>[0];

/** Each connection has its own WebSocket, so it goes to a task that runs then, also after a deploy or an outage. */
async function carry(local: Socket, address: Address, port: number): Promise<ExecResult> {
  const socket = await openSocket(address);
  try {
    socket.send(JSON.stringify({ port }));
    passInput(socket, local).catch(() => socket.terminate());
    const closed = local.closed
      ? undefined
      : new Promise<undefined>((resolve) => local.once("close", () => resolve(undefined)));
    const result = await Promise.race([passOutput(socket, { stdout: local, stderr: local }), closed]);
    return local.destroyed ? { exitCode: 0 } : (result ?? { error: BROKEN });
  } finally {
    socket.terminate();
  }
}

async function serve(local: Socket, address: Address, port: number): Promise<void> {
  local.on("error", () => {});
  const result = await carry(local, address, port).catch((error: Error) => ({
    error: (asCliError(error) ?? error).message,
  }));
  if (!("error" in result)) return local.destroySoon();
  warn(result.error);
  // A plain close would pass for the end of the answer.
  local.resetAndDestroy();
}

/** Fails at once if the token may not do it, or if the service has no task. */
export async function checkForwarding(address: Address): Promise<void> {
  (await openSocket(address)).terminate();
}

export async function listen(address: Address, ports: { local: number; remote: number }): Promise<[Server, number]> {
  const options = { allowHalfOpen: true, noDelay: true };
  const server = createServer(options, (local) => void serve(local, address, ports.remote));
  server.maxConnections = MAX_CONNECTIONS;
  server.on("drop", () => warn(`A connection was refused, since ${MAX_CONNECTIONS} are open.`));
  await once(server.listen(ports.local, "127.0.0.1"), "listening").catch(({ code }: NodeJS.ErrnoException) => {
    const cause =
      { EADDRINUSE: "is in use", EACCES: "needs root" }[code!] ?? `cannot be opened (${systemReason(code)})`;
    const advice = `Choose another as LOCAL:${ports.remote}, or give 0:${ports.remote} for any free one.`;
    throw new CliError(`Port ${ports.local} on this machine ${cause}.`, 1, advice);
  });
  return [server, (server.address() as AddressInfo).port];
}
