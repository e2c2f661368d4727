import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { canSeal } from "../bed/sealing.ts";
import { runVisibly } from "./commands.ts";

const usage = "Usage: npm run chaos -- [--minutes 1..240] [--seed N]";

export async function main(args: string[]): Promise<number> {
  const { values } = parseArgs({ args, options: { minutes: { type: "string" }, seed: { type: "string" } } });
  const { minutes = "30", seed = `${randomInt(1_000_000)}` } = values;
  if (!(Number(minutes) >= 1 && Number(minutes) <= 240) || !/^\d{1,9}$/.test(seed)) throw new Error(usage);
  if (!canSeal()) throw new Error("The soak runs engines in namespaces of its own. It needs Linux, root and dockerd.");
  Object.assign(process.env, { CHAOS_MINUTES: minutes, CHAOS_SEED: seed });
  return runVisibly(["node_modules/.bin/vitest", "run", "--config", "infra/chaos/vitest.config.ts"]);
}
