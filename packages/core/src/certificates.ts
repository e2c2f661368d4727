import type { CertificateNotice } from "./releases/notices.ts";
import { plural } from "./words.ts";

const DAY_MS = 86_400_000;
const LONGEST_WARNING_MS = 14 * DAY_MS;

/** The certificate of one route's host. Its times are unset until there is one. */
export interface ServedCertificate {
  host: string;
  stack: string;
  service: string;
  /** `own` is one that the Compose file gives. */
  source: "auto" | "own";
  startsAt?: number;
  expiresAt?: number;
  renewAt?: number;
  failure?: { count: number; message: string; retryAt: number };
}

/** What the webhook has been told of a host, so that it is told once. */
export interface CertificateAlert {
  host: string;
  isFailing: boolean;
  /** The expiry of the certificate that was reported as near its end. */
  endsAt?: number;
}

/** A sixth of its life, so that a short-lived certificate is not reported before its renewal is due. */
const nearsEnd = ({ startsAt = 0, expiresAt = Infinity }: ServedCertificate, now: number): boolean =>
  expiresAt - now < Math.min(LONGEST_WARNING_MS, (expiresAt - startsAt) / 6);

export const alertOf = (certificate: ServedCertificate, now: number): CertificateAlert => ({
  host: certificate.host,
  isFailing: certificate.failure !== undefined,
  endsAt: nearsEnd(certificate, now) ? certificate.expiresAt : undefined,
});

export interface CertificateProblem {
  type: CertificateNotice["type"];
  text: string;
  fix: string;
}

/** Leaves out what `known` has already. */
export function certificateProblems(
  certificate: ServedCertificate,
  now: number,
  known?: CertificateAlert,
): CertificateProblem[] {
  const { host, source, stack, failure } = certificate;
  const { endsAt } = alertOf(certificate, now);
  const fix =
    source === "own"
      ? `Deploy ${stack} with a new one.`
      : `Check that the name points at an edge and that port 80 is open to the internet. Then run: baton certificate retry ${host}`;
  const problems: CertificateProblem[] = [];
  if (failure && !known?.isFailing)
    problems.push({ type: "certificate.failed", text: `The last order for ${host} failed: ${failure.message}`, fix });
  if (endsAt !== undefined && endsAt !== known?.endsAt) {
    const end = endsAt > now ? `expires within ${plural(Math.ceil((endsAt - now) / DAY_MS), "day")}` : "has expired";
    const text = `The certificate of ${host} ${end}.`;
    problems.push({ type: "certificate.expiring", text, fix });
  }
  return problems;
}
