// ACME Renewal Information (ARI, RFC 9773). An authority uses it to spread renewals, and to warn before it revokes.
import { ADVICE_EVERY_MS, type IssuedCertificate } from "@baton/store/edge";
import { AuthorityKeyIdentifierExtension, X509Certificate } from "@peculiar/x509";
import { retryAfterMs } from "./retry-after.ts";

const ANSWER_MS = 30_000;
const ASK_AGAIN_MS = { least: 60_000, most: 24 * 3_600_000 };

const base64url = (hex: string): string => Buffer.from(hex, "hex").toString("base64url");
const get = (url: string): Promise<Response> => fetch(url, { signal: AbortSignal.timeout(ANSWER_MS) });

/** The name by which the authority knows the first certificate of a chain. */
export function renewalId(chain: string): string | undefined {
  const certificate = new X509Certificate(chain);
  const keyId = certificate.getExtension(AuthorityKeyIdentifierExtension)?.keyId;
  // The serial is a DER integer, which has a zero in front if its first bit is set.
  const serial = certificate.serialNumber.replace(/^(?=[89a-f])/i, "00");
  return keyId && `${base64url(keyId)}.${base64url(serial)}`;
}

/** The certificate with the time of renewal that its authority suggests, or nothing if it suggests none. */
export async function withRenewalAdvice(
  issued: IssuedCertificate,
  now: number,
): Promise<IssuedCertificate | undefined> {
  const { renewalInfo } = (await (await get(issued.directory)).json()) as { renewalInfo?: string };
  const id = renewalInfo && renewalId(issued.chain);
  if (!id) return undefined;
  const answer = await get(`${renewalInfo.replace(/\/$/, "")}/${id}`);
  const { suggestedWindow } = (await answer.json()) as { suggestedWindow?: { start: string; end: string } };
  const [start, end] = [Date.parse(suggestedWindow?.start ?? ""), Date.parse(suggestedWindow?.end ?? "")];
  if (!(start < end && start < issued.expiresAt)) return undefined;

  const askInMs = retryAfterMs(answer.headers.get("retry-after")) ?? ADVICE_EVERY_MS;
  const askAt = now + Math.min(Math.max(askInMs, ASK_AGAIN_MS.least), ASK_AGAIN_MS.most);
  const isSameWindow = issued.advice?.start === start && issued.advice.end === end;
  const drawn = Math.floor(start + Math.random() * (Math.min(end, issued.expiresAt) - start));
  return { ...issued, renewAt: isSameWindow ? issued.renewAt : drawn, advice: { askAt, start, end } };
}
