import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { setImmediate as turn } from "node:timers/promises";
import { expect, test } from "vitest";
import { exchange } from "./exchange.ts";

/** A backup of six bytes, of which three have arrived. */
async function halfRead() {
  const socket = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
  const say = (stream: 1 | 2, words: string) =>
    socket.push(Buffer.concat([Buffer.of(stream, 0, 0, 0, 0, 0, 0, words.length), Buffer.from(words)]));
  const output = text(exchange(socket));
  say(1, "abc");
  say(2, "copier wrote 6\n");
  await turn();
  return { socket, say, output };
}

test("the copier of a backup is kept running until all of its output has arrived", async () => {
  const { socket, say, output } = await halfRead();
  expect(socket.writableEnded).toBe(false);

  say(1, "def");
  await turn();
  expect(socket.writableEnded).toBe(true);
  say(2, "copier done\n");
  socket.push(null);

  expect(await output).toBe("abcdef");
});

test.each(["", "copier done\n"])("a backup that lacks its last bytes fails, after %j", async (last) => {
  const { socket, say, output } = await halfRead();

  say(2, last);
  socket.push(null);

  await expect(output).rejects.toThrow("the copy was cut off");
});
