// Loaded only when an order is due, since the client library is large.
import type { Certificates } from "@baton/store/edge";
import acme from "acme-client";
import type { EdgeSettings } from "../settings.ts";

acme.axios.defaults.timeout = 30_000;

export async function orderCertificate(
  host: string,
  owner: string,
  { directory, email }: EdgeSettings["acme"],
  certificates: Certificates,
): Promise<{ chain: string; key: Buffer }> {
  const accountKey = await certificates.accountKey(directory, await acme.crypto.createPrivateEcdsaKey());
  const client = new acme.Client({ directoryUrl: directory, accountKey, backoffMin: 500, backoffMax: 10_000 });
  // A common name holds at most 64 characters, so the host goes in the alternative names alone.
  const [key, csr] = await acme.crypto.createCsr({ altNames: [host] }, await acme.crypto.createPrivateEcdsaKey());
  const chain = await client.auto({
    csr,
    email,
    termsOfServiceAgreed: true,
    challengePriority: ["http-01"],
    // Many hosts cannot reach their own public address.
    skipChallengeVerification: true,
    challengeCreateFn: (_authorization, { token }, answer) =>
      certificates.offerChallenge(host, owner, { token, answer }),
    challengeRemoveFn: () => Promise.resolve(),
  });
  return { chain, key };
}
