import { stringify } from "yaml";
import { isMapping, type Mapping, mapValues, sortedEntries } from "./records.ts";
import type { Model } from "./schema/file.ts";
import type { FileUse } from "./schema/mounts.ts";
import type { Service } from "./schema/service.ts";

/** Keys are sorted, and `$` is doubled, so that what is printed reads back as the same model. */
function tidy(value: unknown): unknown {
  if (typeof value === "string") return value.replaceAll("$", "$$$$");
  if (Array.isArray(value)) return value.map(tidy);
  return isMapping(value) ? Object.fromEntries(sortedEntries(value).map(([key, item]) => [key, tidy(item)])) : value;
}

const withOctalMode = ({ mode, ...use }: FileUse): Mapping => ({
  ...use,
  mode: mode === undefined ? undefined : `0${mode.toString(8)}`,
});

const shownService = (service: Service): Mapping => ({
  ...service,
  secrets: service.secrets?.map(withOctalMode),
  configs: service.configs?.map(withOctalMode),
  extra_hosts: service.extra_hosts?.toSorted(),
});

/** The model as `docker compose config` shapes it. */
export function printModel({ name, services, ...rest }: Model, format: "yaml" | "json"): string {
  const shown = { name, services: tidy(mapValues(services, shownService)), ...(tidy(rest) as Mapping) };
  if (format === "json") return `${JSON.stringify(shown, null, 2)}\n`;
  // By the rules of 1.1 as well, text such as "no" or "22:22" gets quotes that any reader understands.
  return stringify(shown, { compat: "yaml-1.1", lineWidth: 0, aliasDuplicateObjects: false });
}
