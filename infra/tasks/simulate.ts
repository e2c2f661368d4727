import { parseArgs } from "node:util";
import { load } from "../simulation/bundle.ts";
import { type Mutant, mutants, seedStepOf } from "../simulation/mutants.ts";
import { describeResult, headline, histories, TWO_HOPS_EVERY } from "../simulation/search.ts";

const usage =
  "Usage: npm run simulate -- [--count N] [--from SEED] [--two-hops] [--seed SEED] [--mutant NAME] [--mutants]";
const TRACES_SHOWN = 1;

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new Error(`${text} is not a whole number. ${usage}`);
  return Number(text);
}

async function explore(
  run: Parameters<typeof histories>[0],
  from: number,
  count: number,
  step: number,
): Promise<number> {
  const total = { histories: 0, failures: 0, steps: 0, virtualMs: 0 };
  for await (const result of histories(run, from, count, step)) {
    total.histories++;
    total.steps += result.steps;
    total.virtualMs += result.virtualMs;
    if (result.violation) console.log(++total.failures <= TRACES_SHOWN ? describeResult(result) : headline(result));
    if (total.histories % 250 !== 0 && total.histories < count) continue;
    const { user, system } = process.cpuUsage();
    console.log(
      `${total.histories} histories from seed ${from}, ${total.failures} failed: ${total.steps} steps, ` +
        `${(total.virtualMs / 3_600_000).toFixed(1)} virtual hours, ${((user + system) / 1000 / total.histories).toFixed(1)} ms of CPU each`,
    );
  }
  if (total.failures > 0) console.log("To see all of one history: npm run simulate -- --seed SEED");
  return total.failures > 0 ? 1 : 0;
}

async function huntMutants(chosen: Mutant[], from: number, count: number): Promise<number> {
  let survivors = 0;
  for (const mutant of chosen) {
    const { name, breaks, edits } = mutant;
    let verdict: string | undefined;
    for await (const result of histories(
      (await load(name, edits)).runHistory,
      Math.max(from, mutant.firstSeed ?? 1),
      count,
      seedStepOf(mutant),
    )) {
      if (result.violation?.rule !== breaks) continue;
      verdict = headline(result);
      break;
    }
    if (!verdict) survivors++;
    console.log(`${name}: ${verdict ?? `not found in ${count} histories`}`);
  }
  return survivors > 0 ? 1 : 0;
}

export async function main(args: string[]): Promise<number> {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const;
  const { values } = parseArgs({
    args,
    options: { count: text, from: text, seed: text, mutant: text, mutants: flag, "two-hops": flag },
  });
  const [from, count] = [wholeNumber(values.from ?? "1"), wholeNumber(values.count ?? "10000")];
  if (values.mutants) return huntMutants(mutants, from, count);

  const mutant = mutants.find(({ name }) => name === values.mutant);
  if (values.mutant && !mutant)
    throw new Error(`There is no mutant ${values.mutant}. There are: ${mutants.map(({ name }) => name).join(", ")}`);
  if (mutant && values.seed === undefined) return huntMutants([mutant], from, count);
  const { runHistory } = await load(mutant?.name ?? "baton", mutant?.edits);
  if (values.seed === undefined) return explore(runHistory, from, count, values["two-hops"] ? TWO_HOPS_EVERY : 1);
  const result = await runHistory(wholeNumber(values.seed));
  console.log(describeResult(result, { whole: true }));
  return result.violation ? 1 : 0;
}
