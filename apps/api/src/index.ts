import { once, setMaxListeners } from "node:events";
import { createServer, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { type AddressInfo, isIPv6 } from "node:net";
import { Store, type StoreSettings } from "@baton/store";
import { systemReason } from "@baton/store/system-errors";
import { getRequestListener } from "@hono/node-server";
import type { Logger } from "pino";
import { createApp } from "./app.ts";
import { ProblemError, problemResponse } from "./http/problem.ts";
import { Watcher } from "./http/watcher.ts";
import { serveWebSockets, WebSocketsOnly } from "./http/web-sockets.ts";
import { readSettings, type Settings } from "./settings.ts";
import { followRenewals, readKeyPair } from "./tls.ts";

const STOP_GRACE_MS = 2000;

export interface ApiOptions {
  store: StoreSettings;
  env: NodeJS.ProcessEnv;
  log: Logger;
}

export interface RunningApi {
  url: string;
  stop(): Promise<void>;
}

function serverFor({ tls }: Settings, log: Logger): Server {
  if (!tls) return createServer({ IncomingMessage: WebSocketsOnly });
  const server = createTlsServer({ IncomingMessage: WebSocketsOnly, ...readKeyPair(tls) });
  followRenewals(server, tls, log);
  return server;
}

async function listen(server: Server, { host, port, tls }: Settings): Promise<string> {
  const shown = isIPv6(host) ? `[${host}]` : host;
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const next = code === "EADDRINUSE" ? "the port is taken. Stop what has it, or set" : `${systemReason(code)}. Set`;
    throw new Error(`The API cannot listen on ${shown}:${port}: ${next} BATON_LISTEN to another address.`, {
      cause: error,
    });
  }
  return `${tls ? "https" : "http"}://${shown}:${(server.address() as AddressInfo).port}`;
}

async function close(server: Server): Promise<void> {
  // A connection that has just answered its last request would otherwise stay open for another.
  const sweep = setInterval(() => server.closeIdleConnections(), 20);
  const deadline = setTimeout(() => server.closeAllConnections(), STOP_GRACE_MS);
  await new Promise((closed) => server.close(closed));
  clearInterval(sweep);
  clearTimeout(deadline);
}

/** Listens at once. Until Redis answers, requests that need it get a 503. */
export async function startApi({ store: storeSettings, env, log }: ApiOptions): Promise<RunningApi> {
  const settings = readSettings(env, storeSettings.dataDir);
  const server = serverFor(settings, log);
  const store = new Store(storeSettings, log);
  const watcher = new Watcher(store);
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const { token, reservedPorts } = settings;
  const app = createApp({ store, watcher, token, reservedPorts, stopping: stopping.signal, log });
  const handle = getRequestListener(app.fetch, {
    errorHandler: () => problemResponse(new ProblemError("malformed", "The request's URL or Host is not valid.")),
  });
  server.on("request", (request, response) => void handle(request, response));
  serveWebSockets(server, app);

  const url = await listen(server, settings).catch((error: unknown) => {
    store.close();
    throw error;
  });
  log.info({ url }, "the API is listening");
  for (const warning of settings.warnings) log.warn(warning);

  return {
    url,
    async stop(): Promise<void> {
      stopping.abort();
      watcher.close();
      await close(server);
      store.close();
    },
  };
}
