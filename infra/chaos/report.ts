import type { Verdict } from "./judge/judge.ts";
import { type Command, flawOf, type SoakRecord } from "./record.ts";

const VIOLATIONS_SHOWN = 30;

function tally(words: string[]): string[] {
  const counts = new Map<string, number>();
  for (const word of words.toSorted()) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].map(([word, count]) => `${`${count}`.padStart(8)}  ${word}`);
}

function kindOf({ version, detached, code }: Command): string {
  const kind = version ? `${detached ? "overtaken" : (flawOf(version) ?? "good")} release` : "scale";
  return `${kind}, exit code ${code}`;
}

export function report(
  { requests, commands, faults, lives }: SoakRecord,
  { violations, excuses }: Verdict,
  sizes: { start: Record<string, number>; end: Record<string, number> },
): string {
  const started = Object.values(lives).flatMap((own) => own.filter(({ starts }) => starts > 0));
  const time = (at: number): string => new Date(at).toISOString().slice(11, 23);
  return [
    `Requests: ${requests.length}, of which ${requests.filter(({ failure }) => failure).length} failed and ${excuses.length} are excused`,
    ...tally(excuses),
    `Commands: ${commands.length}, which started ${started.length} containers`,
    ...tally(commands.map(kindOf)),
    `Faults: ${faults.length}`,
    ...tally(faults.map(({ kind }) => kind)),
    "   Start     End",
    ...Object.entries(sizes.start).map(
      ([name, size]) => `${`${size}`.padStart(8)}${`${sizes.end[name]}`.padStart(8)}  ${name}`,
    ),
    `Violations: ${violations.length}`,
    ...tally(violations.map(({ rule }) => rule)),
    ...violations.slice(0, VIOLATIONS_SHOWN).map(({ at, rule, message }) => `${time(at)} ${rule}: ${message}`),
  ].join("\n");
}
