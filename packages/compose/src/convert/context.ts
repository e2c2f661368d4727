import { parseDuration } from "@baton/core";
import type { Project } from "../load/load-project.ts";
import { quote, type Report } from "../problems.ts";
import type { Service } from "../schema/service.ts";

/** What converting one service to a spec needs. */
export interface ServiceContext {
  project: Project;
  name: string;
  service: Service;
  /** Reports on `services.NAME`. */
  report: Report;
}

export const ms = (duration: string | undefined): number | undefined =>
  duration === undefined ? undefined : parseDuration(duration);

/** `value` if it is one of `choices`. Anything else but an empty one is reported. */
export function choice<const Choice extends string>(
  value: string | null | undefined,
  choices: readonly Choice[],
  report: Report,
): Choice | undefined {
  const chosen = choices.find((candidate) => candidate === value);
  if (value && !chosen)
    report.error(
      `expected ${new Intl.ListFormat("en-GB", { type: "disjunction" }).format(choices)}, not ${quote(value)}`,
    );
  return chosen;
}

export const replicasOf = (service: Service): number | undefined => service.deploy?.replicas ?? service.scale;
