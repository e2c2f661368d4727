import { Client } from "@baton/api/client";
import { isWellFormedToken, readTokenFile, tokenPath } from "@baton/api/token-file";
import { CliError } from "../cli-error.ts";
import { dataDir } from "../data-dir.ts";
import { warn } from "../terminal/output.ts";
import { nodeFetch } from "./transport.ts";

export const apiUrl = (env: NodeJS.ProcessEnv): string => env.BATON_URL || "http://127.0.0.1:7700";

export const isOnThisMachine = (url: string): boolean =>
  /^(localhost|127(\.\d+){3}|\[::1\])$/.test(URL.parse(url)?.hostname ?? "");

function checkedUrl(env: NodeJS.ProcessEnv, quiet: boolean): URL {
  const url = URL.parse(apiUrl(env));
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw new CliError("BATON_URL is not an address of the form http://HOST:PORT or https://HOST.", 2);
  }
  if (/^\/v1\/?$/.test(url.pathname))
    throw new CliError("BATON_URL ends in /v1, which Baton adds.", 2, "Leave it out.");
  if (url.protocol === "http:" && !isOnThisMachine(url.href) && !quiet) {
    warn(`BATON_URL is plain HTTP, so the token and your secrets travel to ${url.hostname} unencrypted.`);
  }
  return url;
}

function findToken(env: NodeJS.ProcessEnv): string | undefined {
  if (env.BATON_TOKEN) return env.BATON_TOKEN.trim();
  try {
    return readTokenFile(dataDir(env));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new CliError(`Cannot read ${tokenPath(dataDir(env))} (${code}).`, 1, "Run as its owner, or set BATON_TOKEN.");
  }
}

/** A missing token is not an error here: if the server is not running either, the user should hear that first. */
export function connect(
  env: NodeJS.ProcessEnv = process.env,
  { signal, quiet = false }: { signal?: AbortSignal; quiet?: boolean } = {},
): Client {
  const url = checkedUrl(env, quiet).href;
  const token = findToken(env);
  if (token !== undefined && !isWellFormedToken(token)) {
    const source = env.BATON_TOKEN ? "BATON_TOKEN" : tokenPath(dataDir(env));
    throw new CliError(`${source} holds no token: it is empty, or has a space or a character beyond ASCII.`, 2);
  }
  return new Client({
    url,
    token,
    fetch: (address, init) => nodeFetch(address, { ...init, signal: signal ?? init.signal }),
  });
}
