import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { EngineCredentials } from "@baton/core";
import ssh2, { type Client, type ClientChannel, type ServerHostKeyAlgorithm } from "ssh2";
import { codeOf, messageOf, refused, unreachable } from "../errors.ts";
import type { Dialer } from "./dialer.ts";
import { defaultSocket, type ParsedEndpoint } from "./endpoint.ts";
import { hostKeyOf, trustedKeys } from "./host-keys.ts";

type SshEndpoint = Extract<ParsedEndpoint, { kind: "ssh" }>;

const handshakeTimeoutMs = 20_000;
/** How long a command waits for one of the ten sessions that sshd allows a connection by default. */
const sessionWaitMs = 25_000;

const algorithmsByKeyType: Record<string, ServerHostKeyAlgorithm[]> = {
  "ssh-ed25519": ["ssh-ed25519"],
  "ecdsa-sha2-nistp256": ["ecdsa-sha2-nistp256"],
  "ecdsa-sha2-nistp384": ["ecdsa-sha2-nistp384"],
  "ecdsa-sha2-nistp521": ["ecdsa-sha2-nistp521"],
  "ssh-rsa": ["rsa-sha2-512", "rsa-sha2-256"],
};

/** A host has several keys and shows the first kind that is asked for, so the known kinds go first. */
function hostKeyAlgorithms(known: { type?: string }[]): ServerHostKeyAlgorithm[] {
  const preferred = known.flatMap(({ type }) => algorithmsByKeyType[type ?? ""] ?? []);
  return [...new Set([...preferred, ...Object.values(algorithmsByKeyType).flat()])];
}

/** Every stream is a channel of one ssh connection, which is opened again when it is lost. */
export class SshDialer implements Dialer {
  readonly #endpoint: SshEndpoint;
  readonly #credentials: EngineCredentials;
  #current: { client: Client; ready: Promise<void> } | undefined;

  constructor(endpoint: SshEndpoint, credentials: EngineCredentials) {
    this.#endpoint = endpoint;
    this.#credentials = credentials;
  }

  async dial(): Promise<Duplex> {
    const { client, ready } = (this.#current ??= this.#connect());
    await ready;
    // Forwarding needs no docker command on the host and is not capped by sshd's MaxSessions, but may be turned off.
    const forward = promisify(client.openssh_forwardOutStreamLocal.bind(client));
    const channel = await forward(this.#endpoint.path ?? defaultSocket).catch(() => this.#runDockerCommand(client));
    return new ChannelSocket(channel, (output) => this.#noEngine(output));
  }

  close(): void {
    this.#current?.client.destroy();
    this.#current = undefined;
  }

  #connect(): { client: Client; ready: Promise<void> } {
    const { host, port, user } = this.#endpoint;
    const { sshKey, sshHostKeys = [] } = this.#credentials;
    if (!sshKey || sshKeyProblem(sshKey)) {
      throw refused(`There is no usable ssh key for ${host}. Give one that has no passphrase with --ssh-key.`);
    }
    const known = trustedKeys(sshHostKeys);
    const client = new ssh2.Client();
    const ready = new Promise<void>((resolve, reject) => {
      const lose = (error: Error): void => {
        if (this.#current?.client === client) this.#current = undefined;
        reject(error);
        client.destroy();
      };
      client.on("ready", () => {
        client.setNoDelay(true);
        resolve();
      });
      client.on("error", (error) => lose(this.#explain(error)));
      client.on("close", () => lose(unreachable(`${host} closed the ssh connection. Check its sshd's log.`)));
      client.connect({
        host,
        port,
        username: user,
        privateKey: sshKey,
        readyTimeout: handshakeTimeoutMs,
        keepaliveInterval: 5000,
        algorithms: { serverHostKey: hostKeyAlgorithms(known) },
        hostVerifier: (blob: Buffer): boolean => {
          const { fingerprint } = hostKeyOf(blob);
          if (known.some((key) => key.fingerprint === fingerprint)) return true;
          reject(unreachable(untrustedHost(host, fingerprint, known.length > 0)));
          return false;
        },
      });
    });
    return { client, ready };
  }

  #explain(error: Error & { level?: string }): Error {
    const { host, user } = this.#endpoint;
    if (error.level === "client-authentication") {
      return unreachable(
        `${host} refused the ssh key for ${user}. Add it to that user's authorized_keys, or give another with --ssh-key.`,
      );
    }
    return codeOf(error)
      ? error
      : unreachable(`ssh to ${host} failed (${messageOf(error)}). Check that its sshd runs.`);
  }

  /** Waits while sshd has no session left for this connection. */
  async #runDockerCommand(client: Client): Promise<ClientChannel> {
    const { path } = this.#endpoint;
    const command = `docker ${path ? `--host unix://${path} ` : ""}system dial-stdio`;
    for (const giveUpAt = Date.now() + sessionWaitMs; ; await sleep(100)) {
      try {
        return await promisify<string, ClientChannel>(client.exec.bind(client))(command);
      } catch (error) {
        const full = /Channel open failure/.test(messageOf(error));
        if (!full || Date.now() > giveUpAt) throw this.#noEngine(messageOf(error));
      }
    }
  }

  #noEngine(output: string): Error {
    const { host, user } = this.#endpoint;
    return unreachable(
      `ssh to ${host} works, but Docker there does not. Check that it runs, that ${user} is in the docker group ` +
        `and that sshd allows forwarding (${output.trim()}).`,
    );
  }
}

function untrustedHost(host: string, fingerprint: string, othersKnown: boolean): string {
  const what = othersKnown ? "is not the one on record, so this may be another machine" : "is unknown";
  return (
    `The ssh host key of ${host} ${what}. If \`ssh-keygen -lf\` shows this fingerprint for a key in the host's ` +
    `/etc/ssh, accept it with --ssh-host-key ${fingerprint}`
  );
}

/** Connects only far enough to see the key of an unknown host, and says how to accept it. */
export async function describeUnknownHost(host: string, port: number): Promise<string> {
  const client = new ssh2.Client();
  const shown = new Promise<Buffer>((resolve, reject) => {
    client.on("error", reject).on("close", () => reject(new Error("the connection was closed")));
    client.connect({
      host,
      port,
      username: "baton",
      readyTimeout: handshakeTimeoutMs,
      algorithms: { serverHostKey: hostKeyAlgorithms([]) },
      hostVerifier: (blob: Buffer): boolean => {
        resolve(blob);
        return false;
      },
    });
  });
  try {
    return untrustedHost(host, hostKeyOf(await shown).fingerprint, false);
  } catch (error) {
    return (
      `The ssh host key of ${host} is unknown, and port ${port} did not show it (${messageOf(error)}). ` +
      "Check the address, or give the key's fingerprint with --ssh-host-key."
    );
  } finally {
    client.destroy();
  }
}

/** Why a private key cannot be used, if it cannot. */
export function sshKeyProblem(text: string): string | undefined {
  const key = ssh2.utils.parseKey(text);
  if (key instanceof Error)
    return /passphrase/i.test(key.message) ? "has a passphrase" : "is not a supported private key";
  return key?.isPrivateKey?.() ? undefined : "is not a private key";
}

/** A channel with as much of a socket's behaviour as `http.Agent` relies on. */
class ChannelSocket extends Duplex {
  readonly #channel: ClientChannel;

  constructor(channel: ClientChannel, explain: (output: string) => Error) {
    super({ allowHalfOpen: false });
    this.#channel = channel;
    let stderr = "";
    let answered = false;
    channel.stderr.on("data", (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-300)));
    channel.on("data", (chunk: Buffer) => {
      answered = true;
      if (!this.push(chunk)) channel.pause();
    });
    channel.on("error", (error: Error) => this.destroy(error));
    channel.on("end", () => answered && this.push(null));
    channel.on("close", () => answered || this.destroy(explain(stderr || "it closed the connection")));
  }

  override _read(): void {
    this.#channel.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error | null) => void): void {
    if (this.#channel.writable) this.#channel.write(chunk, done);
    else done();
  }

  /** A command that reads its input to the end would otherwise wait for ever. */
  override _final(done: () => void): void {
    this.#channel.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#channel.resume().destroy();
    done(error);
  }

  setKeepAlive(): void {}
  setTimeout(): void {}
  ref(): void {}
  unref(): void {}
}
