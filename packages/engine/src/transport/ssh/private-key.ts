import ssh2 from "ssh2";

/** Why a private key cannot be used, if it cannot. */
export function sshKeyProblem(text: string): string | undefined {
  const key = ssh2.utils.parseKey(text);
  if (key instanceof Error)
    return /passphrase/i.test(key.message) ? "has a passphrase" : "is not a supported private key";
  return key?.isPrivateKey?.() ? undefined : "is not a private key";
}

/** A usable key as OpenSSH reads it, which takes no PuTTY file and wants a newline at the end. */
export function keyFileText(text: string): string {
  const key = ssh2.utils.parseKey(text);
  const pem = text.trimStart().startsWith("PuTTY") && !(key instanceof Error) ? key.getPrivatePEM() : text;
  return `${pem.replaceAll("\r\n", "\n").trim()}\n`;
}
