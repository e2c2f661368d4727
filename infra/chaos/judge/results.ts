import { type Census, type Command, flawOf, MONITOR_MS, type SoakRecord, type Violation } from "../record.ts";
import { type Case, overlaps } from "./case.ts";

/** A node that has come back may count as lost for a moment longer. */
const RETURN_MS = 10_000;

/** The counts that may be in force after these commands: a scale that failed may have been stored all the same. */
function possibleCounts({ replicas, hosts }: Pick<Case, "replicas" | "hosts">, commands: Command[]): number[] {
  if (!Array.isArray(replicas)) return [replicas === "global" ? hosts.length : replicas];
  const scales = commands.filter((command) => command.replicas !== undefined);
  const last = scales.findLastIndex(({ code }) => code === 0);
  return [...(last < 0 ? [1] : []), ...scales.slice(Math.max(0, last)).map((command) => command.replicas!)];
}

/** Guarantee 9, and its converse: a good change fails only if a fault fell on it. */
export function* judgeCommands(subject: Case): Generator<Violation> {
  const rule = "the result is true";
  for (const [index, command] of subject.commands.entries()) {
    const { version, code, detached, output, from, to: at } = command;
    const faults = subject.faults.filter((fault) => overlaps(fault, { from: from - RETURN_MS, to: at }));
    const what = version ? `the deploy of ${version}` : "a scale";
    if (code !== 0) {
      const isExpected =
        code === 1 && (flawOf(version) !== undefined || faults.some(({ kind, host }) => host || kind === "kill API"));
      if (!isExpected) yield { rule, at, message: `${what} exited with ${code}: ${output.trim().split("\n").at(-1)}` };
    } else if (version && !detached) {
      const proven = subject.containers.filter(
        (container) =>
          container.version === version && container.warmAt + MONITOR_MS <= Math.min(at, container.endedAt),
      );
      const away = subject.replicas === "global" ? new Set(faults.flatMap(({ host }) => host ?? [])).size : 0;
      const wanted = Math.min(...possibleCounts(subject, subject.commands.slice(0, index))) - away;
      const slots = new Set(proven.map(({ slot }) => slot)).size;
      if (flawOf(version) || slots < wanted)
        yield { rule, at, message: `${what} exited with 0 when ${slots} of ${wanted} slots had passed monitor` };
    }
  }
}

/** How a service differs from what its commands asked for, if it does. */
export function divergence(
  subject: Pick<Case, "stack" | "replicas" | "hosts" | "commands">,
  census: Census,
): string | undefined {
  const own = census.containers.filter(({ name }) => name.startsWith(`${subject.stack}_app.`));
  const counts = possibleCounts(subject, subject.commands);
  const deploys = subject.commands.filter(({ version }) => version);
  const lastGood = deploys.findLastIndex(({ code, detached }) => code === 0 && !detached);
  const allowed = deploys.slice(Math.max(0, lastGood)).map(({ version }) => version);
  const versions = [...new Set(own.map(({ version }) => version))];
  const idle = own.find(({ running }) => !running);
  if (idle) return `${idle.name} is left on ${idle.engine}, and does not run`;
  if (!counts.includes(own.length)) return `${own.length} containers run, not ${counts.join(" or ")}`;
  if (versions.length > 1 || flawOf(versions[0]) || !allowed.includes(versions[0]))
    return `it runs ${versions.join(" and ")}`;
  return undefined;
}

/** Convergence, and guarantee 8. */
export function* judgeEnd(subject: Case, { first, settled, last }: SoakRecord["census"]): Generator<Violation> {
  const { stack, hasData, containers, requests } = subject;
  const at = requests.at(-1)?.answeredAt ?? 0;
  const problem = divergence(subject, settled);
  if (problem) yield { rule: "convergence", at, message: problem };
  for (const { id, name } of settled.containers) {
    if (name.startsWith(`${stack}_app.`) && !requests.some(({ container }) => container === id))
      yield { rule: "convergence", at, message: `${name} runs and gets no traffic` };
  }
  for (const { name } of last.containers) {
    if (name.startsWith(`${stack}_`)) yield { rule: "convergence", at, message: `${name} outlived its stack` };
  }
  const rule = "nothing of the user's is lost";
  if (hasData && new Set(containers.map(({ engine }) => engine)).size > 1)
    yield { rule, at, message: "it left its data" };
  for (const volume of first.volumes) {
    if (volume.startsWith(`${stack}_`) && !last.volumes.includes(volume))
      yield { rule, at, message: `${volume} is gone` };
  }
}
