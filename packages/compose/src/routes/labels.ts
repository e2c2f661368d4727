// Finds Traefik's labels in a project.
import type { ServiceContext } from "../convert/context.ts";
import type { Project } from "../load/load-project.ts";
import type { Report } from "../problems.ts";
import { sortedEntries } from "../records.ts";

export interface Label {
  key: string;
  value: string;
  report: Report;
}

/** A router, service or middleware. Its options are in lower case, as Traefik reads them in any. */
export interface Block {
  name: string;
  options: Map<string, string>;
  report: Report;
}

/** Swarm's provider reads `deploy.labels` and Docker's reads `labels`. Of the two, the first counts. */
export function traefikLabelsOf({ service, report }: Pick<ServiceContext, "service" | "report">): Label[] {
  const read = (labels: Record<string, string> | undefined, here: Report): Label[] =>
    sortedEntries(labels)
      .filter(([key]) => /^traefik\./i.test(key))
      .map(([key, value]) => ({ key, value: value.trim(), report: here.at(key) }));
  return [...read(service.labels, report.at("labels")), ...read(service.deploy?.labels, report.at("deploy", "labels"))];
}

export function blocksOf(labels: Label[], kind: "routers" | "services" | "middlewares"): Map<string, Block> {
  const blocks = new Map<string, Block>();
  for (const { key, value, report } of labels) {
    const [, found, name = "", option = ""] = /^traefik\.http\.([^.]+)\.([^.]+)\.?(.*)$/i.exec(key) ?? [];
    if (found?.toLowerCase() !== kind) continue;
    const block = blocks.get(name.toLowerCase()) ?? { name, options: new Map<string, string>(), report };
    blocks.set(name.toLowerCase(), block);
    block.options.set(option.toLowerCase(), value);
    if (option.toLowerCase() === "rule") block.report = report;
  }
  return blocks;
}

/** Names from Traefik's other providers, such as `auth@file`, are left as they are, and so are never found. */
export const localName = (reference: string): string => reference.replace(/@(docker|swarm)$/i, "").toLowerCase();

interface StackWide {
  /** Every definition of each name, since Traefik shares them between services. */
  middlewares: Map<string, Block[]>;
  /** Routers that lead to a Traefik service which their own Compose service does not define. */
  outboundRouters: Block[];
  /** A Traefik of the stack's own that takes port 80 or 443, and so reads the labels itself. */
  ownTraefik: string | undefined;
  needsEnable: boolean;
}

const surveys = new WeakMap<Project, StackWide>();

export function stackWide(project: Project): StackWide {
  const known = surveys.get(project);
  if (known) return known;
  const survey: StackWide = { middlewares: new Map(), outboundRouters: [], ownTraefik: undefined, needsEnable: false };
  for (const [name, service] of sortedEntries(project.model.services)) {
    const labels = traefikLabelsOf({ service, report: project.report });
    const own = blocksOf(labels, "services");
    const leadsAway = ({ options }: Block): boolean =>
      options.has("service") && !own.has(localName(options.get("service")!));
    survey.outboundRouters.push(...[...blocksOf(labels, "routers").values()].filter(leadsAway));
    for (const [key, block] of blocksOf(labels, "middlewares"))
      survey.middlewares.set(key, [...(survey.middlewares.get(key) ?? []), block]);
    if (!/(^|\/)traefik([:@]|$)/.test(service.image ?? "")) continue;
    if (service.ports?.some(({ published }) => published === "80" || published === "443")) survey.ownTraefik = name;
    survey.needsEnable ||= service.command?.some((word) => /exposedbydefault=false/i.test(word)) === true;
  }
  surveys.set(project, survey);
  return survey;
}

/** Labels are stored and shown as plain text. Password hashes travel in the route, where they are encrypted. */
export function withoutPasswords(
  { project }: ServiceContext,
  labels: Record<string, string> | undefined,
): Record<string, string> | undefined {
  if (!labels || stackWide(project).ownTraefik) return labels;
  const isSecret = (key: string): boolean =>
    /^traefik\..*(auth\.users|auth\.basic(\.users)?|auth\.digest\.users)$/i.test(key);
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !isSecret(key)));
}
