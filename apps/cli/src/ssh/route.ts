import { Agent } from "node:http";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { isWellFormedToken } from "@baton/api/token-file";
import { HttpTunnel, type SshConnection } from "@baton/engine/ssh";
import type { Route } from "../api/transport.ts";
import { type SshAddress, sshUrl } from "./address.ts";
import { connectionTo, sshFailure } from "./connections.ts";

const TOKEN_FILE = "/var/lib/baton/token";

const agents = new Map<string, Agent>();
const tokens = new Map<SshConnection, string>();

function createAgent(address: SshAddress, connection: SshConnection): Agent {
  const api = new URL(address.api);
  const isTls = api.protocol === "https:";
  const port = api.port || (isTls ? "443" : "80");
  const device = `/dev/tcp/${api.hostname.replace(/^\[|\]$/g, "")}/${port}`;
  const tunnel = new HttpTunnel(connection, {
    address: `${api.hostname}:${port}`,
    command: `bash -c 'exec 3<>${device} || exit; cat <&0 >&3 2>/dev/null & cat <&3'`,
    pingPath: "/healthz",
    // ssh has checked the host, and the API's certificate is for a public name, not for this address.
    secure: isTls ? (socket): Socket => connectTls({ socket, rejectUnauthorized: false }) : undefined,
  });
  // The API closes an idle connection after 5 s. One that is reused at that moment would lose its request.
  const agent = new Agent({ keepAlive: true, timeout: 3000 });
  return Object.assign(agent, {
    createConnection(_options: unknown, done: (error: unknown, socket?: Socket) => void): void {
      tunnel.dial().then(
        (socket) => done(null, socket),
        (error: unknown) => done(sshFailure(address, error)),
      );
    },
  });
}

/** The server's own token, if this user is root there or may use sudo without a password. */
async function serversToken(connection: SshConnection): Promise<string | undefined> {
  if (!tokens.has(connection)) {
    const child = (await connection.open()).run(`sh -c 'cat ${TOKEN_FILE} || sudo -n cat ${TOKEN_FILE}'`);
    child.stdin.end();
    child.stderr.resume();
    const token = (await text(child.stdout)).trim().split("\n").at(-1) ?? "";
    if (isWellFormedToken(token)) tokens.set(connection, token);
  }
  return tokens.get(connection);
}

/** Logs in, and says how to send a request through that login. */
export async function sshRoute(
  address: SshAddress,
  { hasToken, mayPrompt, signal }: { hasToken: boolean; mayPrompt: boolean; signal?: AbortSignal },
): Promise<Route> {
  const connection = connectionTo(address, { mayPrompt });
  try {
    await connection.open(signal);
    const token = hasToken ? undefined : await serversToken(connection);
    const agent = agents.get(sshUrl(address)) ?? createAgent(address, connection);
    agents.set(sshUrl(address), agent);
    return { agent, headers: token === undefined ? {} : { authorization: `Bearer ${token}` } };
  } catch (error) {
    throw sshFailure(address, error);
  }
}
