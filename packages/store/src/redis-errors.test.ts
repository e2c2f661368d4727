import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { explainUnavailable } from "./redis-errors.ts";

/** What the client library really says of a command, if the server treats it so. */
async function failureWhen(onCommand: (socket: Socket) => unknown, commandTimeout = 20_000) {
  const server = createServer((socket) => socket.on("error", () => {}).on("data", () => onCommand(socket)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const options = { host: "127.0.0.1", port: (server.address() as AddressInfo).port };
  const plain = { protocol: 2, enableReadyCheck: false, disableClientInfo: true } as const;
  const redis = new Redis({ ...options, ...plain, maxRetriesPerRequest: 0, commandTimeout }).on("error", () => {});
  onTestFinished(() => {
    redis.disconnect();
    server.close();
  });
  return redis.get("key").catch((error: Error) => explainUnavailable(options, error)[0]);
}

test("a broken, silent or refusing Redis is described in Baton's own words", async () => {
  const because = (reason: string) => new RegExp(`^Redis at [\\d.:]+ is not available \\(${reason}\\)\\.$`);
  expect(await failureWhen((socket) => socket.destroy())).toMatch(because("the connection was lost"));
  expect(await failureWhen(() => {}, 50)).toMatch(because("it does not answer"));
  expect(await failureWhen((socket) => socket.write("-LOADING Redis is loading the dataset in memory\r\n"))).toMatch(
    because("it is still loading its data"),
  );
});
