// Hosts with no plain Docker port. `access` is what `node add NAME` needs to get in.
import { certificateAuthority, startSshd } from "../../../../packages/engine/src/testing/servers.ts";
import { startAppHost } from "./cluster.ts";

export async function startTlsHost() {
  const issuing = certificateAuthority();
  const host = await startAppHost({
    plainTcp: false,
    async flags(address: string) {
      const authority = await issuing;
      const { cert, key } = await authority.issue("server", `subjectAltName=IP:${address}`);
      const files = [`--tlscacert=${authority.ca}`, `--tlscert=${cert}`, `--tlskey=${key}`];
      return ["--tlsverify", ...files, `--host=tcp://${address}:2376`];
    },
  });
  const authority = await issuing;
  const { cert, key } = await authority.issue("client", "extendedKeyUsage=clientAuth");
  return { ...host, access: [`tcp://${host.address}`, "--tls-ca", authority.ca, "--tls-cert", cert, "--tls-key", key] };
}

/** Its sshd runs beside the test, so cutting the host's link does not cut Baton off from its engine. */
export async function startSshHost() {
  const [host, { port, userKey, hostKey }] = await Promise.all([startAppHost({ plainTcp: false }), startSshd()]);
  const keys = ["--ssh-key", userKey.path, "--ssh-host-key", hostKey.fingerprint];
  return { ...host, access: [`ssh://root@127.0.0.1:${port}${host.socketPath}`, "--address", host.address, ...keys] };
}
