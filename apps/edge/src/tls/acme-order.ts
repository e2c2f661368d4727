// Loaded only when an order is due, since the client library is large.
import type { Certificates } from "@baton/store/edge";
import acme from "acme-client";
import type { EdgeSettings } from "../settings.ts";

type Authority = EdgeSettings["acme"];

const POLLING = { backoffMin: 500, backoffMax: 10_000 };
const ACCOUNT_GONE = /account.*(not found|not exist|not valid|deactivated)/i;

acme.axios.defaults.timeout = 30_000;
// The library would sleep for hours on a rate limit. Fail at once instead: the store backs off and shows the reason.
Object.assign(Reflect.get(acme.axios.defaults, "acmeSettings") as object, { retryMaxAttempts: 0 });

let signingIn: Promise<acme.Client> | undefined;

async function signIn({ directory, email }: Authority, certificates: Certificates): Promise<acme.Client> {
  const account = await certificates.account(directory);
  const key = account?.key ?? (await acme.crypto.createPrivateEcdsaKey());
  const client = new acme.Client({ directoryUrl: directory, accountKey: key, accountUrl: account?.url, ...POLLING });
  if (account) return client;
  await client.createAccount({ termsOfServiceAgreed: true, contact: email ? [`mailto:${email}`] : undefined });
  await certificates.setAccount(directory, { url: client.getAccountUrl(), key });
  return client;
}

export async function orderCertificate(
  host: string,
  owner: string,
  authority: Authority,
  certificates: Certificates,
): Promise<{ chain: string; key: Buffer }> {
  // Orders that begin together register only once.
  const client = await (signingIn ??= signIn(authority, certificates).finally(() => (signingIn = undefined)));
  // A common name is limited to 64 characters, so the host goes in the alternative names alone.
  const [key, csr] = await acme.crypto.createCsr({ altNames: [host] }, await acme.crypto.createPrivateEcdsaKey());
  try {
    const chain = await client.auto({
      csr,
      challengePriority: ["http-01"],
      // Many hosts cannot reach their own public address.
      skipChallengeVerification: true,
      challengeCreateFn: (_authorization, { token }, answer) =>
        certificates.offerChallenge(host, owner, { token, answer }),
      challengeRemoveFn: () => Promise.resolve(),
    });
    return { chain, key };
  } catch (error) {
    if (ACCOUNT_GONE.test((error as Error).message)) await certificates.setAccount(authority.directory, undefined);
    throw error;
  }
}
