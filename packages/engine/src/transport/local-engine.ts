// Finds the engine that the docker command would use.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { EngineCredentials } from "@baton/core";
import { messageOf, refused } from "../errors.ts";
import { checkEndpoint, defaultSocket } from "./endpoint.ts";

interface DockerContext {
  endpoint: string;
  /** Where its `ca.pem`, `cert.pem` and `key.pem` are, if it has any. */
  tlsFolder?: string;
}

const configFolder = (env: NodeJS.ProcessEnv): string | undefined =>
  env.DOCKER_CONFIG || (env.HOME ? join(env.HOME, ".docker") : undefined);

const withScheme = (host: string): string => (host.includes("://") ? host : `tcp://${host}`);

/** The string at `keys` in a JSON file. Like docker, this goes on without a file that is absent or damaged. */
function readSetting(path: string, ...keys: string[]): string | undefined {
  try {
    const json: unknown = JSON.parse(new TextDecoder().decode(readFileSync(path)));
    const value = keys.reduce((parent, key) => (parent as Record<string, unknown>)[key], json);
    return typeof value === "string" && value !== "" ? value : undefined;
  } catch {
    return undefined;
  }
}

function readContext(folder: string, id: string): DockerContext | undefined {
  const host = readSetting(join(folder, "contexts", "meta", id, "meta.json"), "Endpoints", "docker", "Host");
  const tlsFolder = join(folder, "contexts", "tls", id, "docker");
  return host ? { endpoint: withScheme(host), tlsFolder: existsSync(tlsFolder) ? tlsFolder : undefined } : undefined;
}

/** Undefined for Docker's `default` context, which stands for `DOCKER_HOST` or the usual socket. */
function currentContext(env: NodeJS.ProcessEnv): DockerContext | undefined {
  if (env.DOCKER_HOST) return undefined;
  const folder = configFolder(env);
  const name = env.DOCKER_CONTEXT || (folder && readSetting(join(folder, "config.json"), "currentContext"));
  if (!name || name === "default") return undefined;
  const context = folder && readContext(folder, createHash("sha256").update(name).digest("hex"));
  if (context) return context;
  throw refused(
    `The Docker context "${name}" does not exist or has no endpoint.`,
    "Choose one from `docker context ls` with DOCKER_CONTEXT, or set DOCKER_HOST.",
  );
}

/** `DOCKER_HOST`, else the current Docker context's endpoint, else the first of the usual sockets that exists. */
export function localEndpoint(env: NodeJS.ProcessEnv, exists: (path: string) => boolean = existsSync): string {
  if (env.DOCKER_HOST) return withScheme(env.DOCKER_HOST);
  const context = currentContext(env);
  if (context) return context.endpoint;
  const rootless = env.XDG_RUNTIME_DIR ? [join(env.XDG_RUNTIME_DIR, "docker.sock")] : [];
  const desktop = ["run", "desktop"].flatMap((folder) =>
    env.HOME ? [join(env.HOME, ".docker", folder, "docker.sock")] : [],
  );
  return `unix://${[defaultSocket, ...rootless, ...desktop].find((path) => exists(path)) ?? defaultSocket}`;
}

function readTlsFiles(folder: string): EngineCredentials | undefined {
  const read = (name: string): string | undefined =>
    existsSync(join(folder, name)) ? readFileSync(join(folder, name), "utf8") : undefined;
  try {
    const credentials = { tlsCa: read("ca.pem"), tlsCertificate: read("cert.pem"), tlsKey: read("key.pem") };
    return Object.values(credentials).some(Boolean) ? credentials : undefined;
  } catch (error) {
    throw refused(`Docker's TLS files cannot be read (${messageOf(error)}).`, "Let this user read them.");
  }
}

/** The TLS material for `localEndpoint`, if it needs any. */
export function localCredentials(env: NodeJS.ProcessEnv): EngineCredentials | undefined {
  const endpoint = checkEndpoint(localEndpoint(env));
  if (!endpoint.ok || endpoint.kind === "unix") return undefined;
  if (endpoint.kind === "ssh") {
    throw refused(
      "DOCKER_HOST or the current Docker context leads to an ssh:// engine.",
      "Add that with `baton node add`. For this machine's own, unset DOCKER_HOST and set DOCKER_CONTEXT=default.",
    );
  }
  const context = currentContext(env);
  if (context) return context.tlsFolder ? readTlsFiles(context.tlsFolder) : undefined;
  // 2375 is Docker's port for plain TCP, so certificates in the environment are for another engine.
  if (!(env.DOCKER_TLS_VERIFY || env.DOCKER_TLS) || endpoint.port === 2375) return undefined;
  const folder = env.DOCKER_CERT_PATH || configFolder(env);
  const credentials = folder && readTlsFiles(folder);
  if (credentials) return credentials;
  throw refused("Docker is set to use TLS, but there is no ca.pem, cert.pem or key.pem.", "Set DOCKER_CERT_PATH.");
}

/** The folder of TLS files of any Docker context that has this endpoint. */
export function contextTlsFolder(endpoint: string, env: NodeJS.ProcessEnv): string | undefined {
  const folder = configFolder(env);
  if (!folder || !existsSync(join(folder, "contexts", "tls"))) return undefined;
  return readdirSync(join(folder, "contexts", "tls"))
    .map((id) => readContext(folder, id))
    .find((context) => context?.endpoint === endpoint)?.tlsFolder;
}
