import type { Socket } from "node:net";

type Done = (error?: Error | null) => void;

/**
 * Node destroys a socket when a write fails, and discards unread data. A task that refuses an upload often answers and
 * closes at once, so its answer would be lost. With write errors ignored, the reading side detects the close.
 */
export function ignoreWriteErrors(socket: Socket, onFailure: () => void): void {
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
