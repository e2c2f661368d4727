import { type Budget, limits } from "../limits.ts";
import { quote, type Report } from "../problems.ts";
import { isMapping } from "../records.ts";
import { asText } from "../schema/fields.ts";
import { ignoredOptions } from "../schema/mounts.ts";
import { parseShortPort } from "../schema/ports.ts";
import { splitWords } from "../text/shell-words.ts";

const listed = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function warnOfCutCommand(command: unknown, report: Report): void {
  const operator = splitWords(asText(command) ?? "")?.stoppedAt;
  if (operator) report.warn(`no shell runs this, so it ends before "${operator}"; write sh -c '...' to run it all`);
}

/** Before short syntax is expanded, counts port ranges against the budget and warns of what expanding drops. */
export function inspectShortForms(file: unknown, budget: Budget, report: Report): void {
  const services = Object.entries(isMapping(file) && isMapping(file.services) ? file.services : {});
  if (services.length > limits.services)
    report.at("services").fail(`more than the limit of ${limits.services} services in a file`);
  for (const [name, service] of services) {
    if (!isMapping(service)) continue;
    const here = report.at("services", name);
    for (const port of listed(service.ports))
      budget.spend(2 * (parseShortPort(asText(port) ?? "")?.targets.length ?? 0), 0, here.at("ports"));
    for (const [i, volume] of listed(service.volumes).entries())
      for (const option of ignoredOptions(asText(volume) ?? ""))
        here.at("volumes", i).warn(`the option ${quote(option)} is ignored`);
    for (const key of ["command", "entrypoint"]) warnOfCutCommand(service[key], here.at(key));
    for (const key of ["pre_start", "post_start", "pre_stop"])
      for (const [i, step] of listed(service[key]).entries())
        if (isMapping(step)) warnOfCutCommand(step.command, here.at(key, i, "command"));
  }
}
