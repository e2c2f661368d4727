import { serviceName } from "../model/basics.ts";
import type { Release, ReleaseState } from "../model/stack.ts";
import { outcomeOfRelease } from "../outcome.ts";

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
export interface Notice {
  type: (typeof noticeTypes)[EndState];
  at: number;
  text: string;
  data: Pick<Release, "stack" | "cause" | "token" | "reason" | "restores"> & {
    release: number;
    state: EndState;
    services: { name: string; image: string; pinnedImage?: string }[];
  };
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
