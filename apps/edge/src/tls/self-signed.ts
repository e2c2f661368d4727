import acme from "acme-client";
import type { KeyPair } from "./keyring.ts";

/** No client trusts it. It lets one that does not check connect, and makes the others say what is wrong. */
export async function selfSigned(): Promise<KeyPair> {
  const authorization = { identifier: { type: "dns", value: "self-signed.baton.invalid" } } as acme.Authorization;
  const [key, cert] = await acme.crypto.createAlpnCertificate(
    authorization,
    "",
    await acme.crypto.createPrivateEcdsaKey(),
  );
  return { key, cert };
}
