import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";
import { makeCertificate } from "../../../edge/src/testing/certificates.ts";

/** Serves `target` under `prefix` alone, over TLS and HTTP/1.1, as a reverse proxy would. Returns that address. */
export async function startTlsProxy(target: string, prefix: string): Promise<string> {
  const server = createServer(makeCertificate("proxy", "IP:127.0.0.1"), (incoming, answer) => {
    const { url = "", method, headers } = incoming;
    if (!`${url}/`.startsWith(`${prefix}/`)) return void answer.writeHead(404).end();
    const options = { method, headers: { ...headers, "x-forwarded-prefix": prefix } };
    const outgoing = request(`${target}${url.slice(prefix.length)}`, options, (response) =>
      response.pipe(answer.writeHead(response.statusCode!, response.headers)),
    );
    incoming.pipe(outgoing.on("error", () => answer.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `https://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`;
}
