import { addAbortSignal, type Duplex } from "node:stream";
import type { AttachRequest, TerminalSize } from "@baton/core";
import type Docker from "dockerode";
import type { Output, Streams } from "../engine-tools.ts";
import { outputsOf } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { connectionError } from "../transport/dialer.ts";
import { containerOf, inspectRaw } from "./inspect.ts";

const action = "attach to the container";
/** Docker's own keys begin with Ctrl-P, which shells use. */
const detachKeys = "ctrl-@,ctrl-^,ctrl-@,ctrl-^";

/** dockerode's `attach` also sends its options as a body, which can reach the container as input. */
function hijack(docker: Docker, { container, stdin }: AttachRequest): Promise<Duplex> {
  const request = {
    path: `/containers/${encodeURIComponent(container)}/attach?`,
    method: "POST",
    options: { stream: true, stdin, stdout: true, stderr: true, detachKeys },
    file: Buffer.alloc(0),
    hijack: true,
    isStream: true,
    statusCodes: { 200: true },
  };
  return new Promise((resolve, reject) => {
    docker.modem.dial(request, (error, socket) => (error ? reject(error) : resolve(socket as Duplex)));
  });
}

export async function attach(client: Client, request: AttachRequest, signal: AbortSignal): Promise<Streams> {
  const { container, tty } = request;
  const socket = await client.call(action, (docker) => hijack(docker, request));
  addAbortSignal(signal, socket).on("error", () => {});

  async function resize({ rows, columns }: TerminalSize): Promise<void> {
    // It fails if the container has yet to start or has ended.
    await client
      .call(action, (docker) => containerOf(docker, container).resize({ h: rows, w: columns }))
      .catch(() => {});
  }

  async function* output(): AsyncGenerator<Output> {
    try {
      for await (const outputs of outputsOf(socket, !tty)) yield* outputs;
    } catch (error) {
      // A container that ends with input unread makes the engine reset the connection.
      if ((await inspectRaw(client, container))?.State.Running) throw connectionError(error, client.endpoint);
    }
  }

  return { input: socket, output: output(), resize };
}
