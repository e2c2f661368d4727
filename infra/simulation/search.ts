import type { Result } from "./history/history.ts";

const TRACE_LINES = 40;
/** The history of every fourth seed has services that call each other. */
export const TWO_HOPS_EVERY = 4;

/** The histories of these seeds have an exclusive one-shot, and their users also stop, start and restart. */
export const SUSPENSION_SEEDS = { first: 2_000_000, last: 2_999_999 };

/** Those of these have a scheduled service, which their users also run by hand. */
export const SCHEDULE_SEEDS = { first: 4_000_000, last: 4_999_999 };

/** Those of these have a service with a volume, which their users move, back up and restore. */
export const VOLUME_SEEDS = { first: 6_000_000, last: 6_999_999 };

/** The commands and faults, and the last of what happened. */
export function describeResult({ seed, trace, violation, steps }: Result, { whole } = { whole: false }): string {
  const lines = trace
    .filter(({ text }, i) => whole || i >= trace.length - TRACE_LINES || /^(USER|FAULT|NOISE)/.test(text))
    .map(({ at, text }) => `${(at / 1000).toFixed(3).padStart(9)}  ${text}`);
  return [...lines, violation ? headline({ seed, violation }) : `Seed ${seed} passes in ${steps} steps.`].join("\n");
}

export function headline({ seed, violation }: Pick<Result, "seed" | "violation">): string {
  const { rule, message } = violation!;
  return `Seed ${seed} breaks ${/^\d/.test(rule) ? `guarantee ${rule}` : rule}: ${message}`;
}

/** Runs histories one after another, of the seeds that `step` divides. Stack traces cost much of the time, so a replay alone has them. */
export async function* histories(
  run: (seed: number) => Promise<Result>,
  from: number,
  count: number,
  step = 1,
): AsyncGenerator<Result> {
  for (let i = 0; i < count; i++) {
    const seed = (Math.ceil(from / step) + i) * step;
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    const result = await run(seed).finally(() => (Error.stackTraceLimit = stackTraceLimit));
    yield result;
  }
}
