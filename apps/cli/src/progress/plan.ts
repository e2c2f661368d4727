import type { PlanEntry } from "@baton/api/client";
import { print, type Style } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";

const actionStyles: Partial<Record<PlanEntry["action"], Style>> = { create: "green", remove: "red", keep: "dim" };

interface Headings {
  /** Above the services that change, if they all do so at once. */
  changing: string;
  kept?: string;
  /** In place of both, if no service changes. */
  nothing: string;
}

function printEntry({ action, service, details }: PlanEntry): void {
  print(`  ${action} ${service}`, actionStyles[action] ?? "yellow");
  for (const detail of details) print(`      ${oneLine(detail)}`);
}

export function printPlan(plan: PlanEntry[], headings: Headings): void {
  const changing = plan.filter(({ action }) => action !== "keep");
  const stages = [...new Set(changing.map(({ stage }) => stage))].toSorted((a, b) => a - b);
  for (const [i, stage] of stages.entries()) {
    print(stages.length === 1 ? headings.changing : `Step ${i + 1}:`, "bold");
    changing.filter((entry) => entry.stage === stage).forEach(printEntry);
  }
  if (changing.length === 0) print(headings.nothing);
  else if (changing.length < plan.length) print(headings.kept ?? "Left as they are:", "bold");
  plan.filter(({ action }) => action === "keep").forEach(printEntry);
}
