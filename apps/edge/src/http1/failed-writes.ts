import type { Socket } from "node:net";

type Done = (error?: Error | null) => void;

/**
 * Node closes a socket when a write fails, with whatever is still unread. A task that refuses an upload often
 * hangs up at once, so that would lose its answer. This leaves it to the reading side to find the end.
 */
export function outliveFailedWrites(socket: Socket, onFailure: () => void): void {
  const forgiving =
    (done: Done): Done =>
    (error) => {
      if (error) onFailure();
      done();
    };
  const [write, writev] = [socket._write.bind(socket), socket._writev!.bind(socket)];
  socket._write = (chunk, encoding, done) => write(chunk, encoding, forgiving(done));
  socket._writev = (chunks, done) => writev(chunks, forgiving(done));
}
