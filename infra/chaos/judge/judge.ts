import type { SoakRecord, Violation } from "../record.ts";
import { caseOf } from "./case.ts";
import { judgeDuplicates, judgeStarts, judgeStops } from "./containers.ts";
import { excuseFor, judgeRequests } from "./requests.ts";
import { judgeCommands, judgeEnd } from "./results.ts";

export interface Verdict {
  violations: Violation[];
  /** One entry for each failed request that a fault excuses. */
  excuses: string[];
}

export function judge(record: SoakRecord): Verdict {
  const cases = record.subjects.map((subject) => caseOf(record, subject));
  const violations = cases.flatMap((subject) =>
    [
      ...judgeRequests(subject),
      ...judgeDuplicates(subject),
      ...judgeStarts(subject),
      ...judgeStops(subject),
      ...judgeCommands(subject),
      ...judgeEnd(subject, record.census),
    ].map((violation) => ({ ...violation, message: `${subject.stack}: ${violation.message}` })),
  );
  return {
    violations: [...violations, ...judgeBystanders(record), ...judgeLeftovers(record)].toSorted((a, b) => a.at - b.at),
    excuses: cases.flatMap((subject) => subject.requests.flatMap((request) => excuseFor(request, subject) ?? [])),
  };
}

const isForCalls = (name: string): boolean => name.startsWith("baton-vip-");

/** No holder or router outlives the last stack. */
function judgeLeftovers({ census, faults }: SoakRecord): Violation[] {
  return census.last.containers
    .filter(({ name }) => isForCalls(name))
    .map(({ name, engine }) => ({
      rule: "convergence",
      at: faults.at(-1)?.to ?? 0,
      message: `${name} is left on ${engine}`,
    }));
}

/** Guarantee 8: containers that Baton did not make are still there at the end. */
function judgeBystanders({ subjects, census: { first, last }, faults }: SoakRecord): Violation[] {
  return first.containers
    .filter(({ name }) => !isForCalls(name) && !subjects.some(({ stack }) => name.startsWith(`${stack}_`)))
    .filter(({ id }) => !last.containers.some((container) => container.id === id))
    .map(({ name, engine }) => ({
      rule: "nothing of the user's is lost",
      at: faults.at(-1)?.to ?? 0,
      message: `${name} is gone from ${engine}`,
    }));
}
