// Lets other hosts reach the embedded Redis, which has only a unix socket and no password. Redis and the roles beside
// it stay as they are, so a first host joins without a restart.
import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, isIP, type Server, type Socket } from "node:net";
import { isLoopback, isPrivate } from "@baton/api/addresses";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "../cli-error.ts";
import { prepareFolders, redisSocket } from "./folders.ts";
import { createLog } from "./log.ts";

const LOGIN_TIMEOUT_MS = 10_000;
const MAX_LOGIN_BYTES = 1024;
const MIN_PASSWORD_LENGTH = 32;
const MAX_CONNECTIONS = 4096;

/** The first command in Redis's protocol, and how many bytes it takes. Nothing while it is incomplete or malformed. */
function firstCommand(bytes: Buffer): { words: string[]; length: number } | undefined {
  const text = bytes.toString("latin1", 0, MAX_LOGIN_BYTES);
  const [header, count] = /^\*(\d)\r\n/.exec(text) ?? [];
  if (header === undefined) return undefined;
  const words: string[] = [];
  let length = header.length;
  while (words.length < Number(count)) {
    const [whole, size, word = ""] = /^\$(\d+)\r\n(.*)\r\n/.exec(text.slice(length)) ?? [];
    if (whole === undefined || word.length !== Number(size)) return undefined;
    words.push(word);
    length += whole.length;
  }
  return { words, length };
}

/** Reads `AUTH [default] PASSWORD` or `HELLO VERSION AUTH default PASSWORD`, with what Redis gets in its place. */
function readLogin(words: string[]): { password: string; replacement: string } | undefined {
  const password = words.at(-1) ?? "";
  const [matched, version] =
    /^(?:auth|auth default|hello ([23]) auth default)$/i.exec(words.slice(0, -1).join(" ")) ?? [];
  if (matched === undefined) return undefined;
  // A user that has no password accepts any.
  return { password, replacement: version ? `HELLO ${version}\r\n` : "AUTH default any\r\n" };
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

function admit(client: Socket, socketPath: string, password: string): void {
  const deadline = setTimeout(() => client.destroy(), LOGIN_TIMEOUT_MS);
  client.on("error", () => {}).on("close", () => clearTimeout(deadline));
  let received = Buffer.alloc(0);
  client.on("data", function read(chunk: Buffer): void {
    received = Buffer.concat([received, chunk]);
    const command = firstCommand(received);
    if (!command && received.length < MAX_LOGIN_BYTES && received.toString("latin1", 0, 1) === "*") return;
    client.off("data", read);
    const login = command && readLogin(command.words);
    if (!login) return void client.end("-NOAUTH Authentication required.\r\n");
    if (!timingSafeEqual(digest(login.password), digest(password))) {
      return void client.end("-WRONGPASS invalid username-password pair or user is disabled.\r\n");
    }
    clearTimeout(deadline);
    const redis = connect(socketPath).on("error", () => client.destroy());
    client.on("close", () => redis.destroy());
    redis.write(Buffer.concat([Buffer.from(login.replacement), received.subarray(command.length)]));
    client.pipe(redis).pipe(client);
  });
}

/** Passes on nothing from a connection until it has given the password. */
export function createGateway(socketPath: string, password: string): Server {
  const options = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 5000 };
  const server = createServer(options, (client) => admit(client, socketPath, password));
  return Object.assign(server, { maxConnections: MAX_CONNECTIONS });
}

export function readGatewaySettings(env: NodeJS.ProcessEnv): { host: string; port: number; password: string } {
  const { BATON_REDIS_LISTEN: listen = "", BATON_REDIS_PASSWORD: password = "" } = env;
  const [, host = "", port] = /^([\d.]+):(\d{1,5})$/.exec(listen) ?? [];
  if (!isIP(host) || !(isPrivate(host) || isLoopback(host)) || Number(port) > 65535) {
    throw new CliError("BATON_REDIS_LISTEN is not a private address and a port.", 2, "Give one such as 10.0.0.1:7701.");
  }
  if (password.length < MIN_PASSWORD_LENGTH || !/^[\x21-\x7e]{1,512}$/.test(password)) {
    const what = `BATON_REDIS_PASSWORD is not ${MIN_PASSWORD_LENGTH} to 512 ASCII characters with no space.`;
    throw new CliError(what, 2, "Make one with: openssl rand -hex 32");
  }
  return { host, port: Number(port), password };
}

export async function shareRedis(env: NodeJS.ProcessEnv): Promise<void> {
  const { host, port, password } = readGatewaySettings(env);
  const log = createLog("redis-gateway", env);
  const server = createGateway(redisSocket(prepareFolders(env)), password);
  await once(server.listen(port, host), "listening").catch(({ code }: NodeJS.ErrnoException) => {
    throw new CliError(`Cannot listen on ${host}:${port} (${systemReason(code)}).`, 1, "Check BATON_REDIS_LISTEN.");
  });
  server.on("error", (error) => log.error({ err: error }, "could not accept a connection"));
  log.info({ host, port }, "sharing the embedded Redis");
}
