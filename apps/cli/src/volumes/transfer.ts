// The client's end of a backup's or a restore's WebSocket.
import { on } from "node:events";
import type { Client, VolumeMessage } from "@baton/api/client";
import type { WebSocket } from "ws";
import { keepAlive, openSocket } from "../api/attach.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import type { OperationNotes } from "./progress.ts";

type Address = ReturnType<Client["volumeAddress"]>;

/** Yields the bytes that the API sends, until it says that it is done. */
async function* listen(socket: WebSocket, notes: OperationNotes, ifCut: string): AsyncGenerator<Buffer> {
  keepAlive(socket);
  socket.send("{}");
  let received = 0;
  try {
    for await (const [data, isBinary] of on(socket, "message", { close: ["close", "error"], highWaterMark: 16 })) {
      if (isBinary) {
        received += (data as Buffer).length;
        yield data as Buffer;
        continue;
      }
      const message = JSON.parse(String(data)) as VolumeMessage;
      if ("done" in message && (received === 0 || received === message.done.bytes)) return;
      if ("done" in message) break;
      if ("error" in message) throw new CliError(message.error, message.code === "backup-unusable" ? 2 : 1);
      notes.show(message.operation);
    }
  } finally {
    socket.terminate();
  }
  throw new CliError("The connection to Baton broke.", 1, ifCut);
}

export async function* download(address: Address, notes: OperationNotes): AsyncGenerator<Buffer> {
  const socket = await retryBriefly(() => openSocket(address));
  yield* listen(socket, notes, "The backup is not whole. Run the command again.");
}

export async function upload(address: Address, bytes: AsyncIterable<Buffer>, notes: OperationNotes): Promise<void> {
  const socket = await retryBriefly(() => openSocket(address));
  const send = async (): Promise<void> => {
    let sent = 0;
    for await (const chunk of bytes) {
      // `listen` reports a connection that has ended.
      if (chunk.length > 0 && (await new Promise((written) => socket.send(chunk, written)))) return;
      notes.figure("Sent", (sent += chunk.length));
    }
    socket.send(Buffer.of());
  };
  // This sends the first message, before any bytes.
  const answer = listen(socket, notes, "See whether the restore goes on with: baton volume ls").next();
  await Promise.race([answer, send().then(() => answer)]).finally(() => socket.terminate());
}
