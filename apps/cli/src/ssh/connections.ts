import { type Destination, SshConnection, SshError } from "@baton/engine/ssh";
import { CliError } from "../cli-error.ts";
import { showDestination } from "./address.ts";

const connections = new Map<string, SshConnection>();

/** A command logs in to each host once, so ssh asks for a password or a security key only once. */
export function connectionTo(destination: Destination, { mayPrompt = true } = {}): SshConnection {
  const key = showDestination(destination);
  const connection = connections.get(key) ?? new SshConnection(destination, { mayPrompt });
  connections.set(key, connection);
  return connection;
}

/** A failure of ssh in the user's words. Its `code` tells `retries.ts` whether another try can help. */
export function sshFailure(destination: Destination, error: unknown): unknown {
  if (!(error instanceof SshError)) return error;
  const where = showDestination(destination);
  const fixes: Record<SshError["kind"], string> = {
    "no-program": "Install OpenSSH's client.",
    "host-key": `Run "ssh ${where}", which shows the key and what to do.`,
    login: "Check the user's name, and add your key to its authorized_keys or to your agent.",
    network: "Check the address, and that the host is up.",
    "no-server": `Check "systemctl status baton" there, or install it with: baton setup ${where}`,
  };
  const what =
    error.kind === "no-server" ? `ssh to ${where} works, but Baton there does not` : `ssh to ${where} failed`;
  const cause = /dev\/tcp.*refused/.test(error.message) ? "nothing listens on the API's port" : error.message;
  const failure = new CliError(`${what}: ${cause}.`, 1, fixes[error.kind]);
  return Object.assign(failure, { code: error.kind === "no-server" ? "ECONNREFUSED" : "ESSH" });
}
