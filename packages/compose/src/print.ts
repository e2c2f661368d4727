import { Document, visit } from "yaml";
import { printable } from "./problems.ts";
import { filled, isMapping, type Mapping, mapValues, sortedEntries } from "./records.ts";
import type { Model } from "./schema/file.ts";
import type { FileUse } from "./schema/mounts.ts";
import type { Service } from "./schema/service.ts";
import { plainScalar } from "./text/scalars.ts";

/** Characters that a terminal would act on. In double quotes they can be written as escapes. */
const invisible = /[^\P{Cc}\t\n]|\p{Bidi_Control}/gu;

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

/** Keys for which false, 0 or an empty list is not the same as unset. */
const toldApart = new Set(["attach", "command", "entrypoint", "init", "mem_swappiness", "scale", "stop_grace_period"]);

const isZero = (value: unknown): boolean => !value || (typeof value === "object" && !filled(value));

function shownService(service: Service): Mapping {
  const shown = {
    ...service,
    secrets: service.secrets?.map(withOctalMode),
    configs: service.configs?.map(withOctalMode),
    extra_hosts: service.extra_hosts?.toSorted(),
  };
  return Object.fromEntries(
    Object.entries(shown).filter(([key, value]) => !isZero(value) || toldApart.has(key) || key.startsWith("x-")),
  );
}

/** The model as `docker compose config` shapes it. */
export const shownModel = ({ name, services, ...rest }: Model): Mapping => ({
  name,
  services: tidy(mapValues(services, shownService)),
  ...(tidy(rest) as Mapping),
});

export function modelAsYaml(model: Model): string {
  // Text such as "no" or "22:22" is quoted, so that YAML 1.1 parsers read it as text too.
  const document = new Document(shownModel(model), { compat: "yaml-1.1", aliasDuplicateObjects: false });
  visit(document, {
    Scalar: (_key, node) => {
      if (typeof node.value !== "string") return;
      const isMisread = !node.value.includes("\n") && plainScalar(node.value) !== node.value;
      if (isMisread || node.value.search(invisible) >= 0) node.type = "QUOTE_DOUBLE";
    },
  });
  return document.toString({ lineWidth: 0 }).replace(invisible, printable);
}
