import { serviceName } from "../model/basics.ts";
import type { Service } from "../model/service.ts";
import type { Release, ReleaseState } from "../model/stack.ts";
import type { DiskNotice } from "../nodes/disk.ts";
import { outcomeOfRelease } from "../outcome.ts";
import { describeReason, type Reason } from "../reasons.ts";
import type { RunNotice } from "../planner/runs/notices.ts";

const noticeTypes = {
  succeeded: "release.succeeded",
  "rolled-back": "release.failed",
  paused: "release.failed",
  failed: "release.failed",
  superseded: "release.superseded",
} as const satisfies Partial<Record<ReleaseState, string>>;

export type EndState = keyof typeof noticeTypes;
export const endStates = Object.keys(noticeTypes) as EndState[];

export type EndedRelease = Release & { state: EndState; endedAt: number };

/** The body of a webhook call. It must never include an environment value or a secret. */
export type Notice = DiskNotice | CertificateNotice | ReleaseNotice | CrashLoopNotice | RunNotice;

export interface CertificateNotice {
  type: "certificate.failed" | "certificate.expiring";
  at: number;
  text: string;
  data: { stack: string; service: string; host: string; expiresAt?: string };
}

interface ReleaseNotice {
  type: (typeof noticeTypes)[EndState];
  at: number;
  text: string;
  data: Pick<Release, "stack" | "cause" | "token" | "reason" | "restores"> & {
    release: number;
    state: EndState;
    services: { name: string; image: string; pinnedImage?: string }[];
  };
}

interface CrashLoopNotice {
  type: "service.crash-loop";
  at: number;
  text: string;
  data: { stack: string; release: number; service: string; restarts: number; reason: string };
}

const crashLoopOf = ({ status }: Service): Reason | undefined =>
  status?.causes?.find(({ code }) => code === "crash-loop");

/** A notice if the service has just begun to crash in a loop. It gets no other until all its slots have recovered. */
export function crashLoopNotice(before: Service, after: Service, at: number): Notice | undefined {
  const loop = crashLoopOf(before) ? undefined : crashLoopOf(after);
  if (!loop) return undefined;
  const { stack, name, target, status } = after;
  const reason = describeReason(loop);
  const data = { stack, release: target.release, service: name, restarts: status?.restarts?.count ?? 0, reason };
  return { type: "service.crash-loop", at, text: `${name}: ${reason}`, data };
}

export const newlyEnded = (before: Release[], after: Release[]): EndedRelease[] =>
  after.filter(
    (release): release is EndedRelease =>
      release.state in noticeTypes && before.find(({ number }) => number === release.number)?.state !== release.state,
  );

export function noticeOf(release: EndedRelease): Notice {
  const { stack, number, state, cause, token, reason, restores, endedAt } = release;
  const services = Object.entries(release.services).map(([short, { template }]) => ({
    name: serviceName(stack, short),
    image: template.image,
    pinnedImage: template.pinnedImage,
  }));
  const data = { stack, release: number, state, cause, token, reason, restores, services };
  return { type: noticeTypes[state], at: endedAt, text: outcomeOfRelease(release, []).message, data };
}
