// The input and output of a running copier, over the connection that is attached to its container.
import type { Duplex } from "node:stream";
import type { Copier } from "@baton/core";
import { refused, unreachable } from "../errors.ts";
import { outputsOf } from "../streams.ts";

/** The last line on the standard error of a copier that succeeded. The engine forgets its exit code as it removes it. */
export const DONE = "copier done";
/** `pack` follows this with the size of its output. The line can overtake the output's last bytes. */
const WROTE = "copier wrote";
const MAX_ERROR_CHARS = 2000;

/** With no `input`, as for `pack`, the copier's input ends only once all that it wrote has arrived. */
export async function* exchange(socket: Duplex, input?: Parameters<Copier>[0]): AsyncGenerator<Uint8Array> {
  let inputFailure: unknown;
  const feed = async (): Promise<void> => {
    if (!input) return;
    // A failed write means that the copier has ended, and its output says why.
    for await (const bytes of input) if (await new Promise((written) => socket.write(bytes, written))) return;
    socket.end();
  };
  feed().catch((error: unknown) => {
    inputFailure = error;
    socket.destroy();
  });
  let [said, received] = ["", 0];
  try {
    for await (const outputs of outputsOf(socket, true)) {
      for (const { stream, bytes } of outputs) {
        if (stream === "stdout") {
          received += bytes.length;
          yield bytes;
        } else said = (said + bytes.toString()).slice(-MAX_ERROR_CHARS);
      }
      if (said.endsWith(`${WROTE} ${received}\n`)) socket.end();
    }
  } catch {
    // A copier that ends with input unread makes the engine reset the connection.
  }
  if (inputFailure) throw inputFailure as Error;
  const lastLine = said.trim().split("\n").at(-1);
  if (lastLine === DONE && (input || said.includes(`${WROTE} ${received}\n`))) return;
  throw lastLine && !said.includes(WROTE) ? refused(lastLine) : unreachable("the copy was cut off");
}
