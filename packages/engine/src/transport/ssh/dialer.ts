import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import type { EngineCredentials } from "@baton/core";
import { refused, unreachable } from "../../errors.ts";
import type { Dialer } from "../dialer.ts";
import { defaultSocket, type ParsedEndpoint } from "../endpoint.ts";
import { SshConnection } from "./connection.ts";
import {
  describeUnknownHost,
  fetchHostKey,
  hostAlias,
  type HostKey,
  onlyKnownHosts,
  trustedKeys,
} from "./host-keys.ts";
import { keyFileText, sshKeyProblem } from "./private-key.ts";
import { optionFlags, SshError } from "./program.ts";
import { HttpTunnel } from "./tunnel.ts";

type SshEndpoint = Extract<ParsedEndpoint, { kind: "ssh" }>;

/** Reaches an engine through the system's ssh. Where the node has no stored key or host key, ssh's own are used. */
export class SshDialer implements Dialer {
  readonly #endpoint: SshEndpoint;
  readonly #credentials: EngineCredentials;
  readonly #connection: SshConnection;
  readonly #tunnel: HttpTunnel;
  /** The key that the host showed for a stored fingerprint. */
  #matchedKey: HostKey | undefined;

  constructor(endpoint: SshEndpoint, credentials: EngineCredentials) {
    this.#endpoint = endpoint;
    this.#credentials = credentials;
    this.#connection = new SshConnection(endpoint, {
      mayPrompt: false,
      prepare: async (folder) => [...this.#identityFlags(folder), ...(await this.#hostKeyFlags(folder))],
    });
    this.#tunnel = new HttpTunnel(this.#connection, {
      address: endpoint.path ?? defaultSocket,
      command: `docker ${endpoint.path ? `--host unix://${endpoint.path} ` : ""}system dial-stdio`,
      pingPath: "/_ping",
    });
  }

  async dial(): Promise<Duplex> {
    try {
      return await this.#tunnel.dial();
    } catch (error) {
      throw error instanceof SshError ? unreachable(await this.#explain(error)) : error;
    }
  }

  close(): void {
    this.#connection.close();
  }

  #identityFlags(folder: string): string[] {
    const { sshKey } = this.#credentials;
    if (!sshKey) return [];
    if (sshKeyProblem(sshKey)) {
      const { host } = this.#endpoint;
      throw refused(`There is no usable ssh key for ${host}. Give one that has no passphrase with --ssh-key.`);
    }
    const file = join(folder, "key");
    writeFileSync(file, keyFileText(sshKey), { mode: 0o600 });
    return ["-i", file, ...optionFlags({ IdentitiesOnly: "yes" })];
  }

  async #hostKeyFlags(folder: string): Promise<string[]> {
    const { sshHostKeys = [] } = this.#credentials;
    if (sshHostKeys.length === 0) return optionFlags({ StrictHostKeyChecking: "yes" });
    const trusted = trustedKeys(sshHostKeys);
    // ssh compares whole keys, so the key for a bare fingerprint is fetched from the host.
    if (!this.#matchedKey && trusted.some(({ publicKey }) => !publicKey)) {
      const shown = await fetchHostKey(this.#endpoint);
      if (trusted.some(({ fingerprint }) => fingerprint === shown.fingerprint)) this.#matchedKey = shown;
    }
    const lines = [...trusted, this.#matchedKey].map((key) =>
      key?.publicKey ? `${hostAlias} ${key.publicKey}\n` : "",
    );
    const file = join(folder, "known_hosts");
    writeFileSync(file, lines.join(""));
    return onlyKnownHosts(file, "yes");
  }

  async #explain({ kind, message }: SshError): Promise<string> {
    const { host, user = "the user" } = this.#endpoint;
    const { sshKey, sshHostKeys = [] } = this.#credentials;
    switch (kind) {
      case "no-program":
        return `${host} is reached with ssh, which is not installed where Baton runs. Install openssh-client there.`;
      case "host-key":
        return describeUnknownHost(this.#endpoint, trustedKeys(sshHostKeys).length > 0 || message.includes("record"));
      case "login":
        return sshKey
          ? `${host} refused the ssh key for ${user}. Add it to that user's authorized_keys, or give another with --ssh-key.`
          : `${host} refused the ssh keys of the user that runs Baton. Add one to its authorized_keys, or give another with --ssh-key.`;
      case "network":
        return `ssh to ${host} failed (${message}). Check the address, and that its sshd runs.`;
      case "no-server":
        return (
          `ssh to ${host} works, but Docker there does not. Check that it runs, that ${user} is in the docker group ` +
          `and that sshd allows forwarding (${message}).`
        );
    }
  }
}
