import { execFileSync } from "node:child_process";
import { createHash, createHmac, generateKeyPairSync } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { keyFileText, sshKeyProblem } from "./private-key.ts";

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const jwk = privateKey.export({ format: "jwk" });

const withLength = (bytes: Buffer) =>
  Buffer.concat([Buffer.from(bytes.length.toString(16).padStart(8, "0"), "hex"), bytes]);
const fields = (...values: (string | Buffer)[]) => Buffer.concat(values.map((value) => withLength(Buffer.from(value))));
function integer(base64url = "") {
  const bytes = Buffer.from(base64url, "base64url");
  return bytes[0]! < 128 ? bytes : Buffer.concat([Buffer.from([0]), bytes]);
}
const publicBlob = fields("ssh-rsa", integer(jwk.e), integer(jwk.n));

function puttyFile() {
  const privateBlob = fields(...[jwk.d, jwk.p, jwk.q, jwk.qi].map(integer));
  const macKey = createHash("sha1").update("putty-private-key-file-mac-key").digest();
  const mac = createHmac("sha1", macKey).update(fields("ssh-rsa", "none", "key", publicBlob, privateBlob));
  return [
    "PuTTY-User-Key-File-2: ssh-rsa\nEncryption: none\nComment: key",
    `Public-Lines: 1\n${publicBlob.toString("base64")}`,
    `Private-Lines: 1\n${privateBlob.toString("base64")}`,
    `Private-MAC: ${mac.digest("hex")}\n`,
  ].join("\n");
}

const pem = String(privateKey.export({ type: "pkcs1", format: "pem" }));

test.each([
  ["PuTTY's format", puttyFile()],
  ["Windows line ends and no last one", pem.trim().replaceAll("\n", "\r\n")],
])("OpenSSH reads a stored key with %s", (_, stored) => {
  const folder = mkdtempSync(join(tmpdir(), "key-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  expect(sshKeyProblem(stored)).toBeUndefined();

  writeFileSync(join(folder, "key"), keyFileText(stored), { mode: 0o600 });

  expect(String(execFileSync("ssh-keygen", ["-y", "-f", join(folder, "key")]))).toContain(
    publicBlob.toString("base64"),
  );
});
