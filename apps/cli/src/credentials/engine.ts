import { existsSync } from "node:fs";
import { join } from "node:path";
import type { EngineCredentials } from "@baton/core";
import type { Destination } from "@baton/engine/ssh";
import type { Command } from "commander";
import { CliError } from "../cli-error.ts";
import { dockerFolder, homeOf, readText } from "./files.ts";
import { knownHostLines } from "./known-hosts.ts";

export interface EngineFlags {
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
  /** False for `--no-ssh-key`. */
  sshKey?: string | false;
  sshKnownHosts?: string;
  sshHostKey?: string;
}

export function addEngineOptions(command: Command): Command {
  return command
    .option("--tls-ca <file>", "the CA of a tcp:// engine (default: ca.pem in DOCKER_CERT_PATH or its Docker context)")
    .option("--tls-cert <file>", "the client certificate (default: cert.pem there)")
    .option("--tls-key <file>", "its private key (default: key.pem there)")
    .option("--ssh-key <file>", "a private key with no passphrase for an ssh:// engine (default: ~/.ssh/id_*)")
    .option("--no-ssh-key", "store no key: workers log in with their own ssh agent or configuration")
    .option("--ssh-known-hosts <file>", "where to find the host's key (default: ~/.ssh/known_hosts)")
    .option("--ssh-host-key <fingerprint>", "accept the host key that has this SHA256: fingerprint");
}

/** What workers need to get into an engine, read from this machine's files. Empty for a socket or plain TCP. */
export async function engineCredentials(
  endpoint: string,
  flags: EngineFlags,
  env: NodeJS.ProcessEnv,
): Promise<EngineCredentials> {
  const { checkEndpoint, contextTlsFolder, describeUnknownHost } = await import("@baton/engine");
  const parsed = checkEndpoint(endpoint);
  if (!parsed.ok) throw new CliError(parsed.problem, 2);
  if (parsed.kind !== "tcp" && hasTlsFlags(flags)) {
    throw new CliError("The --tls flags are for tcp:// endpoints. Leave them out, or change the endpoint.", 2);
  }
  if (parsed.kind !== "ssh" && (flags.sshKey ?? flags.sshKnownHosts ?? flags.sshHostKey) !== undefined) {
    throw new CliError("The --ssh flags are for ssh:// endpoints. Leave them out, or change the endpoint.", 2);
  }
  if (parsed.kind === "unix") return {};
  if (parsed.kind === "tcp") return tlsFiles(contextTlsFolder(endpoint, env), parsed.port, flags, env);
  const key = await sshKey(flags, env);
  const hostKeys = await sshHostKeys(parsed, flags, env);
  // With no key to store, the host's key is left to the workers' own ssh too.
  if (key === undefined) return hostKeys.length > 0 ? { sshHostKeys: hostKeys } : {};
  if (hostKeys.length === 0) throw new CliError(await describeUnknownHost(parsed), 1);
  return { sshKey: key, sshHostKeys: hostKeys };
}

const hasTlsFlags = ({ tlsCa, tlsCert, tlsKey }: EngineFlags): boolean => (tlsCa ?? tlsCert ?? tlsKey) !== undefined;

function tlsFiles(
  contextFolder: string | undefined,
  port: number | undefined,
  flags: EngineFlags,
  env: NodeJS.ProcessEnv,
): EngineCredentials {
  const folder = env.DOCKER_CERT_PATH || (env.DOCKER_TLS_VERIFY ? dockerFolder(env) : contextFolder);
  // 2375 is Docker's port for plain TCP, so certificates in the environment are for another engine.
  if (!hasTlsFlags(flags) && (!folder || port === 2375)) return {};
  const read = (given: string | undefined, flag: string, name: string, holds: string): string => {
    const path = given ?? (folder && join(folder, name));
    if (!path) throw new CliError(`TLS needs ${flag} too. Give it, or set DOCKER_CERT_PATH.`, 2);
    const text = readText(path, "The TLS file");
    if (/ENCRYPTED( PRIVATE|\n)/.test(text)) {
      throw new CliError(`The TLS key ${path} has a passphrase. Give ${flag} a copy without one.`, 2);
    }
    if (text.includes(`${holds}-----`)) return text;
    throw new CliError(`${path} holds no ${holds.toLowerCase()} in PEM form. Give ${flag} a file that does.`, 2);
  };
  return {
    tlsCa: read(flags.tlsCa, "--tls-ca", "ca.pem", "CERTIFICATE"),
    tlsCertificate: read(flags.tlsCert, "--tls-cert", "cert.pem", "CERTIFICATE"),
    tlsKey: read(flags.tlsKey, "--tls-key", "key.pem", "PRIVATE KEY"),
  };
}

async function sshKey(flags: EngineFlags, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  if (flags.sshKey === false) return undefined;
  const { sshKeyProblem } = await import("@baton/engine");
  const usual = ["id_ed25519", "id_ecdsa", "id_rsa"].map((name) => join(homeOf(env), ".ssh", name));
  let problem = "There is no ssh key in ~/.ssh";
  for (const path of flags.sshKey === undefined ? usual.filter((each) => existsSync(each)) : [flags.sshKey]) {
    const key = readText(path, "The ssh key");
    const flaw = sshKeyProblem(key);
    if (!flaw) return key;
    problem = `The ssh key ${path} ${flaw}`;
  }
  // An agent or a configuration may let the workers in, and the API's check says so if it does not.
  if (flags.sshKey === undefined && (env.SSH_AUTH_SOCK || existsSync(join(homeOf(env), ".ssh", "config"))))
    return undefined;
  throw new CliError(`${problem}. Make one with \`ssh-keygen -t ed25519 -N "" -f KEY\` and give it with --ssh-key.`, 2);
}

async function sshHostKeys(destination: Destination, flags: EngineFlags, env: NodeJS.ProcessEnv): Promise<string[]> {
  if (flags.sshHostKey !== undefined) {
    if (/^SHA256:[A-Za-z0-9+/]{43}=?$/.test(flags.sshHostKey)) return [flags.sshHostKey];
    throw new CliError(
      "--ssh-host-key takes a fingerprint as `ssh-keygen -l` prints it: SHA256: and 43 characters.",
      2,
    );
  }
  const usual = [join(homeOf(env), ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"];
  const paths = flags.sshKnownHosts === undefined ? usual.filter((each) => existsSync(each)) : [flags.sshKnownHosts];
  // ssh files a host's key under what its configuration makes of the name.
  const settings = await (await import("@baton/engine")).sshSettings(destination);
  const alias = settings.get("hostkeyalias");
  const host = alias ?? settings.get("hostname") ?? destination.host;
  const port = alias ? 22 : Number(settings.get("port") ?? destination.port ?? 22);
  return paths.flatMap((path) => knownHostLines(readText(path, "The known hosts file"), host, port));
}
