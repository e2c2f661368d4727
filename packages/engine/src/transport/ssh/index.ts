// What the CLI needs of ssh. It loads no dependency.
export { SshConnection } from "./connection.ts";
export { type Destination, SshError, sshSettings } from "./program.ts";
export { HttpTunnel } from "./tunnel.ts";
