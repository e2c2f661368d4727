// Loaded only when an order is due, since the client library is large.
import type { Account, Certificates, IssuedCertificate } from "@baton/store/edge";
import acme from "acme-client";
import type { EdgeSettings } from "../settings.ts";
import { renewalId } from "./renewal-advice.ts";
import { retryAfterMs, RetryLaterError } from "./retry-after.ts";

type Authority = EdgeSettings["acme"];

const POLLING = { backoffMin: 500, backoffMax: 10_000 };
const ACCOUNT_GONE = /account.*(not found|not exist|not valid|deactivated)/i;

acme.axios.defaults.timeout = 30_000;
// The library would sleep for hours on a rate limit. Fail at once instead: the store backs off and shows the reason.
Object.assign(Reflect.get(acme.axios.defaults, "acmeSettings") as object, { retryMaxAttempts: 0 });

// The library's errors have only a message, so the header is read before it makes one.
acme.axios.interceptors.response.use((response) => {
  const waitMs = response.status >= 400 ? retryAfterMs(response.headers["retry-after"]) : undefined;
  const { detail, type } = (response.data ?? {}) as { detail?: string; type?: string };
  if (waitMs === undefined || type?.endsWith(":badNonce")) return response;
  throw new RetryLaterError(detail ?? `HTTP ${response.status}`, waitMs);
});

class Client extends acme.Client {
  /** Naming the certificate that an order replaces exempts it from the authority's rate limits. */
  replaces: string | undefined;

  override async createOrder(order: Parameters<acme.Client["createOrder"]>[0]): Promise<acme.Order> {
    const renewal = { ...order, replaces: this.replaces };
    try {
      return await super.createOrder(renewal);
    } catch (error) {
      // The authority refuses the name if another account ordered that certificate, or it was replaced already.
      if (!this.replaces || error instanceof RetryLaterError) throw error;
      return super.createOrder(order);
    }
  }
}

let signingIn: Promise<Account> | undefined;

async function signIn({ directory, email }: Authority, certificates: Certificates): Promise<Account> {
  const known = await certificates.account(directory);
  if (known) return known;
  const key = await acme.crypto.createPrivateEcdsaKey();
  const client = new acme.Client({ directoryUrl: directory, accountKey: key });
  await client.createAccount({ termsOfServiceAgreed: true, contact: email ? [`mailto:${email}`] : undefined });
  const account = { url: client.getAccountUrl(), key };
  await certificates.setAccount(directory, account);
  return account;
}

export async function orderCertificate(
  host: string,
  owner: string,
  authority: Authority,
  certificates: Certificates,
  previous: IssuedCertificate | undefined,
): Promise<{ chain: string; key: Buffer }> {
  // Orders that begin together register only once.
  const account = await (signingIn ??= signIn(authority, certificates).finally(() => (signingIn = undefined)));
  const client = new Client({
    directoryUrl: authority.directory,
    accountKey: account.key,
    accountUrl: account.url,
    ...POLLING,
  });
  if (previous?.directory === authority.directory && previous.advice?.start !== undefined)
    client.replaces = renewalId(previous.chain);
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
