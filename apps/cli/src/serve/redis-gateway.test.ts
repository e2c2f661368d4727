import { once } from "node:events";
import { type AddressInfo, connect } from "node:net";
import { text } from "node:stream/consumers";
import { Redis } from "ioredis";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../../../api/src/testing/cluster.ts";
import { launchRedis } from "./embedded-redis.ts";
import { prepareFolders, redisSocket } from "./folders.ts";
import { createGateway, readGatewaySettings } from "./redis-gateway.ts";

const password = "p".repeat(32);
const command = (...words: string[]) =>
  `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join("")}`;

test("only a client with the password reaches Redis", async () => {
  const folders = prepareFolders({ BATON_DATA_DIR: scratchFolder() });
  const redis = await launchRedis(folders, process.env, pino({ level: "silent" }));
  const server = createGateway(redisSocket(folders), password);
  onTestFinished(async () => void (server.close(), redis.signal("SIGTERM"), await redis.ended));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const send = (bytes: string) => {
    const socket = connect(port, "127.0.0.1");
    socket.write(bytes);
    return text(socket);
  };
  const write = command("SET", "key", "stranger");

  expect(await send(write)).toMatch(/^-NOAUTH/);
  expect(await send("SET key stranger\r\n")).toMatch(/^-NOAUTH/);
  expect(await send(command("HELLO", "3") + write)).toMatch(/^-NOAUTH/);
  expect(await send(command("AUTH", "x".repeat(2000)))).toMatch(/^-NOAUTH/);
  expect(await send(command("AUTH", "wrong") + write)).toMatch(/^-WRONGPASS/);
  expect(await send(command("AUTH", password) + command("GET", "key") + command("QUIT"))).toBe("+OK\r\n$-1\r\n+OK\r\n");

  const client = new Redis({ host: "127.0.0.1", port, password });
  onTestFinished(() => client.disconnect());
  const large = "x".repeat(1_000_000);
  await client.set("key", large);
  expect((await client.get("key")) === large).toBe(true);
});

test.each([
  ["0.0.0.0:7701", password, "private address"],
  ["203.0.113.7:7701", password, "private address"],
  ["10.0.0.1", password, "private address"],
  ["10.0.0.1:7701", "short", "openssl rand"],
])("%s with the password %s is refused", (BATON_REDIS_LISTEN, BATON_REDIS_PASSWORD, advice) => {
  expect(() => readGatewaySettings({ BATON_REDIS_LISTEN, BATON_REDIS_PASSWORD })).toThrow(advice);
});
