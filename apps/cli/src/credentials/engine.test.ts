import { createHash, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import ssh2 from "ssh2";
import { expect, onTestFinished, test } from "vitest";
import { engineCredentials } from "./index.ts";
import { homeWith } from "./testing/home.ts";

const pem = (kind: string, body: string) => `-----BEGIN ${kind}-----\n${body}\n-----END ${kind}-----\n`;
const tls = {
  "certs/ca.pem": pem("CERTIFICATE", "ca"),
  "certs/cert.pem": pem("CERTIFICATE", "client"),
  "certs/key.pem": pem("EC PRIVATE KEY", "key"),
};
const key = ssh2.utils.generateKeyPairSync("ecdsa", { bits: 256 });
const lockedKey = generateKeyPairSync("ec", {
  namedCurve: "P-256",
  publicKeyEncoding: { type: "spki", format: "pem" },
  privateKeyEncoding: { type: "sec1", format: "pem", cipher: "aes-128-cbc", passphrase: "secret" },
}).privateKey;

test("TLS files come from flags, then DOCKER_CERT_PATH, but not for the plain port", async () => {
  const HOME = homeWith({ ...tls, other: pem("CERTIFICATE", "other") });
  const env = { HOME, DOCKER_CERT_PATH: `${HOME}/certs` };
  expect(await engineCredentials("tcp://web1:2376", { tlsCa: `${HOME}/other` }, env)).toEqual({
    tlsCa: pem("CERTIFICATE", "other"),
    tlsCertificate: tls["certs/cert.pem"],
    tlsKey: tls["certs/key.pem"],
  });
  expect(await engineCredentials("tcp://web1:2375", {}, env)).toEqual({});
  expect(await engineCredentials("unix://", {}, env)).toEqual({});
  expect(await engineCredentials("tcp://web1:2376", {}, { HOME })).toEqual({});
});

test("ssh takes the first usual key that has no passphrase, and only this host's known keys", async () => {
  const HOME = homeWith({
    ".ssh/id_ed25519": lockedKey,
    ".ssh/id_ecdsa": key.private.replaceAll("\n", "\r\n"),
    ".ssh/known_hosts": `web1 ${key.public}\r\nweb2 ${key.public}\r\n`,
  });
  expect(await engineCredentials("ssh://deploy@web1", {}, { HOME })).toEqual({
    sshKey: key.private,
    sshHostKeys: [`web1 ${key.public}`],
  });
});

test("with an agent or --no-ssh-key, getting in is left to the workers' own ssh", async () => {
  const HOME = homeWith({ ".ssh/id_ed25519": lockedKey, ".ssh/known_hosts": `web1 ${key.public}\n` });
  expect(await engineCredentials("ssh://web1", {}, { HOME, SSH_AUTH_SOCK: "/agent" })).toEqual({
    sshHostKeys: [`web1 ${key.public}`],
  });
  const withKey = { HOME: homeWith({ ".ssh/id_ecdsa": key.private }) };
  expect(await engineCredentials("ssh://web2", { sshKey: false }, withKey)).toEqual({});
});

test("an unknown host key is an error that shows the flag to accept it with", async () => {
  const server = new ssh2.Server({ hostKeys: [key.private] }, (client) => client.on("error", () => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const endpoint = `ssh://deploy@127.0.0.1:${(server.address() as { port: number }).port}`;
  const env = { HOME: homeWith({ ".ssh/id_ecdsa": key.private }) };
  const hash = createHash("sha256").update(key.public.split(" ")[1]!, "base64").digest("base64");
  const sshHostKey = `SHA256:${hash.replace("=", "")}`;

  await expect(engineCredentials(endpoint, {}, env)).rejects.toThrow(`--ssh-host-key ${sshHostKey}`);
  expect((await engineCredentials(endpoint, { sshHostKey }, env)).sshHostKeys).toEqual([sshHostKey]);
});

const certificates = { tlsCa: "~/certs/ca.pem", tlsCert: "~/certs/cert.pem" };

test.each<[string, Record<string, string>, string]>([
  ["web1", {}, "scheme"],
  ["unix://", { tlsCa: "x" }, "for tcp:// endpoints"],
  ["tcp://web1", { sshKey: "x" }, "for ssh:// endpoints"],
  ["tcp://web1", certificates, "needs --tls-key"],
  ["tcp://web1", { tlsCa: "~/none" }, "does not exist"],
  ["tcp://web1", { tlsCa: "~/certs" }, "is a folder"],
  ["tcp://web1", { tlsCa: "~/certs/key.pem" }, "holds no certificate"],
  ["tcp://web1", { ...certificates, tlsKey: "~/locked" }, "has a passphrase"],
  ["ssh://deploy@web1", {}, "no ssh key in ~/.ssh"],
  ["ssh://deploy@web1", { sshKey: "~/locked" }, "has a passphrase"],
  ["ssh://deploy@web1", { sshKey: "~/key.pub" }, "is not a private key"],
  ["ssh://deploy@web1", { sshKey: "~/key", sshHostKey: "yes" }, "takes a fingerprint"],
  ["ssh://deploy@web1", { sshKey: "~/key", sshKnownHosts: "~/none" }, "does not exist"],
])("%s with %j is bad usage", async (endpoint, given, message) => {
  const HOME = homeWith({ ...tls, locked: lockedKey, key: key.private, "key.pub": key.public });
  const flags = Object.fromEntries(Object.entries(given).map(([name, value]) => [name, value.replace("~", HOME)]));
  const failure = { exitCode: 2, message: expect.stringContaining(message) };
  await expect(engineCredentials(endpoint, flags, { HOME })).rejects.toMatchObject(failure);
});
