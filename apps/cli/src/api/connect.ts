import { Client } from "@baton/api/client";
import { isWellFormedToken, readTokenFile, tokenPath } from "@baton/api/token-file";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "../cli-error.ts";
import { type Selection, selectContext } from "../contexts/select.ts";
import { dataDir } from "../data-dir.ts";
import { bracketed, isSshUrl, parseSshUrl } from "../ssh/address.ts";
import { warn } from "../terminal/output.ts";
import { nodeFetch, type Route } from "./transport.ts";

const AFTER_LOGIN_TIMEOUT_MS = 120_000;

export const apiUrl = (env: NodeJS.ProcessEnv): string => selectContext(env).url;

/** An ssh:// address never counts: a port on loopback often leads to a virtual machine. */
export const isOnThisMachine = (url: string): boolean =>
  !isSshUrl(url) && /^(localhost|127(\.\d+){3}|\[::1\])$/.test(URL.parse(url)?.hostname ?? "");

/** The address for the client. Over ssh only its path matters, since the route decides where a request goes. */
function checkedUrl({ url: text, name }: Selection, quiet: boolean): string {
  const source = name === undefined ? "BATON_URL" : `The URL of the context ${name}`;
  const ssh = parseSshUrl(text);
  if (ssh) return `http://${bracketed(ssh.host)}`;
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw new CliError(`${source} is not an address of the form http://HOST:PORT, https://HOST or ssh://USER@HOST.`, 2);
  }
  if (/^\/v1\/?$/.test(url.pathname))
    throw new CliError(`${source} ends in /v1, which Baton adds.`, 2, "Leave it out.");
  if (url.protocol === "http:" && !isOnThisMachine(url.href) && !quiet) {
    warn(`${source} is plain HTTP, so the token and your secrets travel to ${url.hostname} unencrypted.`);
  }
  return url.href;
}

function wellFormed(token: string | undefined, source: string): string | undefined {
  if (token === undefined || isWellFormedToken(token)) return token;
  throw new CliError(`${source} holds no token: it is empty, or has a space or a character beyond ASCII.`, 2);
}

function readLocalToken(env: NodeJS.ProcessEnv): string | undefined {
  try {
    return readTokenFile(dataDir(env));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new CliError(
      `Cannot read ${tokenPath(dataDir(env))} (${systemReason(code)}).`,
      1,
      "Run as its owner, or set BATON_TOKEN.",
    );
  }
}

function findToken(env: NodeJS.ProcessEnv, { url, token, name }: Selection): string | undefined {
  if (env.BATON_TOKEN) return wellFormed(env.BATON_TOKEN.trim(), "BATON_TOKEN");
  if (name !== undefined || isSshUrl(url)) return wellFormed(token, `The context ${name}`);
  return wellFormed(readLocalToken(env), tokenPath(dataDir(env)));
}

interface ConnectOptions {
  signal?: AbortSignal;
  /** Neither warns nor lets ssh ask a question. */
  quiet?: boolean;
}

/** How to reach the API, for a request or a WebSocket that the client does not send itself. */
export async function routeToApi(
  env: NodeJS.ProcessEnv = process.env,
  { signal, quiet }: ConnectOptions = {},
  { url, token }: Selection = selectContext(env),
): Promise<Route> {
  const address = parseSshUrl(url);
  if (!address) return {};
  const { sshRoute } = await import("../ssh/route.ts");
  return sshRoute(address, { hasToken: Boolean(env.BATON_TOKEN || token), mayPrompt: !quiet, signal });
}

/** A missing token is not an error here: if the server is not running either, the user should hear that first. */
export function connect(env: NodeJS.ProcessEnv = process.env, { signal, quiet = false }: ConnectOptions = {}): Client {
  const selection = selectContext(env);
  return new Client({
    url: checkedUrl(selection, quiet),
    token: findToken(env, selection),
    async fetch(address, init) {
      const route = await routeToApi(env, { signal, quiet }, selection);
      // The time that the user took over ssh's questions is not the server's.
      const ranOut = (init.signal.reason as Error | undefined)?.name === "TimeoutError";
      const deadline = ranOut ? AbortSignal.timeout(AFTER_LOGIN_TIMEOUT_MS) : init.signal;
      return nodeFetch(address, { ...init, signal: signal ?? deadline }, route);
    },
  });
}
