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

/** A router, service or middleware. Its options are in lower case, since Traefik ignores their case. */
export interface LabelGroup {
  name: string;
  options: Map<string, string>;
  report: Report;
}

/** Swarm's provider reads `deploy.labels` and Docker's reads `labels`. `deploy.labels` wins. */
export function traefikLabelsOf({ service, report }: Pick<ServiceContext, "service" | "report">): Label[] {
  const read = (labels: Record<string, string> | undefined, here: Report): Label[] =>
    sortedEntries(labels)
      .filter(([key]) => /^traefik\./i.test(key))
      .map(([key, value]) => ({ key, value: value.trim(), report: here.at(key) }));
  return [...read(service.labels, report.at("labels")), ...read(service.deploy?.labels, report.at("deploy", "labels"))];
}

export function labelGroupsOf(labels: Label[], kind: "routers" | "services" | "middlewares"): Map<string, LabelGroup> {
  const groups = new Map<string, LabelGroup>();
  for (const { key, value, report } of labels) {
    const [, found, name = "", option = ""] = /^traefik\.http\.([^.]+)\.([^.]+)\.?(.*)$/i.exec(key) ?? [];
    if (found?.toLowerCase() !== kind) continue;
    const group = groups.get(name.toLowerCase()) ?? { name, options: new Map<string, string>(), report };
    groups.set(name.toLowerCase(), group);
    group.options.set(option.toLowerCase(), value);
    if (option.toLowerCase() === "rule") group.report = report;
  }
  return groups;
}

/** Names from Traefik's other providers, such as `auth@file`, are left as they are, and so are never found. */
export const localName = (reference: string): string => reference.replace(/@(docker|swarm)$/i, "").toLowerCase();

interface TraefikConfig {
  /** Every definition of each name, since Traefik shares them between services. */
  middlewares: Map<string, LabelGroup[]>;
  /** Routers that lead to a Traefik service which their own Compose service does not define. */
  outboundRouters: LabelGroup[];
  /** A Traefik of the stack's own that takes port 80 or 443, and so reads the labels itself. */
  ownTraefik: string | undefined;
  needsEnable: boolean;
}

const configs = new WeakMap<Project, TraefikConfig>();

export function traefikConfigOf(project: Project): TraefikConfig {
  const known = configs.get(project);
  if (known) return known;
  const config: TraefikConfig = {
    middlewares: new Map(),
    outboundRouters: [],
    ownTraefik: undefined,
    needsEnable: false,
  };
  for (const [name, service] of sortedEntries(project.model.services)) {
    const labels = traefikLabelsOf({ service, report: project.report });
    const own = labelGroupsOf(labels, "services");
    const leadsAway = ({ options }: LabelGroup): boolean =>
      options.has("service") && !own.has(localName(options.get("service")!));
    config.outboundRouters.push(...[...labelGroupsOf(labels, "routers").values()].filter(leadsAway));
    for (const [key, group] of labelGroupsOf(labels, "middlewares"))
      config.middlewares.set(key, [...(config.middlewares.get(key) ?? []), group]);
    if (!/(^|\/)traefik([:@]|$)/.test(service.image ?? "")) continue;
    if (service.ports?.some(({ published }) => published === "80" || published === "443")) config.ownTraefik = name;
    config.needsEnable ||= service.command?.some((word) => /exposedbydefault=false/i.test(word)) === true;
  }
  configs.set(project, config);
  return config;
}

/** Labels are stored and shown as plain text. Password hashes travel in the route, where they are encrypted. */
export function withoutPasswords(
  { project }: ServiceContext,
  labels: Record<string, string> | undefined,
): Record<string, string> | undefined {
  if (!labels || traefikConfigOf(project).ownTraefik) return labels;
  const isSecret = (key: string): boolean =>
    /^traefik\..*(auth\.users|auth\.basic(\.users)?|auth\.digest\.users)$/i.test(key);
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !isSecret(key)));
}
