import { KeyObject, webcrypto } from "node:crypto";
import { X509CertificateGenerator } from "@peculiar/x509";
import type { KeyPair } from "./keyring.ts";

const DAY_MS = 86_400_000;
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** Lets clients that skip verification connect, and gives the others a clear certificate error. */
export async function selfSigned(): Promise<KeyPair> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + 825 * DAY_MS) };
  const certificate = await X509CertificateGenerator.createSelfSigned(
    { name: "CN=Baton self-signed", keys, signingAlgorithm: ALGORITHM, ...validity },
    webcrypto,
  );
  return {
    cert: certificate.toString("pem"),
    key: KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }),
  };
}
