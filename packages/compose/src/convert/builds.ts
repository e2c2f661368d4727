import { resolve } from "node:path";
import { isSame } from "@baton/core";
import type { Project } from "../load/load-project.ts";
import { isRemote } from "../load/paths.ts";
import { quote } from "../problems.ts";
import { own, sortedEntries } from "../records.ts";
import type { Service } from "../schema/service.ts";
import type { ServiceContext } from "./context.ts";

/** What goes into an image. Services with equal recipes are built once. */
export interface Recipe {
  context: string;
  /** Flags of `docker build`, each with its value after `=`. */
  flags: string[];
  /** The Dockerfile, if the Compose file holds it. */
  inline?: string;
  /** The variables that hold its secrets. */
  env: Record<string, string>;
  /** The file allows only these. Empty allows all. */
  platforms: string[];
  /** By the name of an additional context: the service whose image it is. */
  serviceContexts: Record<string, string>;
}

export interface Build {
  service: string;
  /** As the service's spec names it. */
  image: string;
  /** Its name on the client's engine, which is the same for every stack: as `docker compose build` names it. */
  localName: string;
  /** The further names that the file gives it. */
  tags: string[];
  /** Otherwise it is built only if it is found nowhere, or on request. */
  isAlways: boolean;
  /** The service's own `platform`, which holds whatever the nodes are. */
  platform?: string;
  recipe: Recipe;
}

type Section = NonNullable<Service["build"]>;

/** An image's name is in lower case, and has no run of separators and none at its ends. */
export const builtImageName = (project: string, service: string): string =>
  `${project}-${service}`
    .toLowerCase()
    .replace(/[._-]{2,}/g, "-")
    .replace(/^[._-]|[._-]$/g, "");

const each = (flag: string, values: (string | false | undefined)[] = []): string[] =>
  values.flatMap((value) => (value ? `--${flag}=${value}` : []));

const pairs = (flag: string, record: Record<string, string | null> | undefined): string[] =>
  each(
    flag,
    sortedEntries(record).map(([name, value]) => `${name}=${value}`),
  );

/** Docker reads some flags as a line of CSV. */
const csv = (...fields: string[]): string =>
  fields.map((field) => (/[",\n]/.test(field) ? `"${field.replaceAll('"', '""')}"` : field)).join(",");

function secretsOf({ project, report }: ServiceContext, build: Section): Pick<Recipe, "flags" | "env"> {
  const env: Record<string, string> = {};
  const secrets = (build.secrets ?? []).map(({ source, target, uid, gid, mode }, i) => {
    const here = report.at("build", "secrets", i);
    for (const [key, value] of Object.entries({ uid, gid, mode }))
      if (value !== undefined) here.at(key).warn("ignored: set it on the Dockerfile's RUN --mount");
    const { file, environment, external } = own(project.model.secrets, source) ?? {};
    if (external) here.error(`a build cannot read the external secret ${quote(source)}; use file or environment`);
    if (file !== undefined) return csv(`id=${target || source}`, `src=${file}`);
    // The variable may come from a .env file, and so is not in this process's environment.
    const variable = `BATON_BUILD_SECRET_${i}`;
    const value = project.fileContextOf("secrets", source).lookup(environment ?? "");
    if (value !== undefined) env[variable] = value;
    return csv(`id=${target || source}`, `env=${variable}`);
  });
  return { flags: each("secret", secrets), env };
}

function recipeOf(context: ServiceContext, build: Section): Recipe {
  const { context: folder = ".", dockerfile, dockerfile_inline: inline } = build;
  if (inline !== undefined && dockerfile !== undefined)
    context.report.at("build", "dockerfile_inline").error('cannot be combined with "dockerfile"');
  const contexts = sortedEntries(build.additional_contexts);
  const isService = ([, source]: [string, string]): boolean => source.startsWith("service:");
  const secrets = secretsOf(context, build);
  const limits = sortedEntries(build.ulimits).map(
    ([name, limit]) =>
      `${name}=${typeof limit === "number" ? limit : `${limit.soft ?? limit.hard}:${limit.hard ?? limit.soft}`}`,
  );
  const flags = [
    ...each("file", [
      inline === undefined ? dockerfile && (isRemote(folder) ? dockerfile : resolve(folder, dockerfile)) : "-",
    ]),
    ...each("target", [build.target]),
    ...pairs("build-arg", build.args),
    ...pairs("label", build.labels),
    ...pairs("build-context", Object.fromEntries(contexts.filter((entry) => !isService(entry)))),
    ...secrets.flags,
    ...each(
      "ssh",
      sortedEntries(build.ssh).map(([id, paths]) => (paths ? `${id}=${paths}` : id)),
    ),
    ...each("cache-from", build.cache_from),
    ...each("cache-to", build.cache_to),
    ...each("no-cache", [build.no_cache && "true"]),
    ...each("no-cache-filter", build.no_cache_filter),
    ...each("pull", [build.pull && "true"]),
    ...each("network", [build.network]),
    ...each(
      "add-host",
      build.extra_hosts?.map((entry) => entry.replace("=", ":")),
    ),
    ...each("shm-size", [build.shm_size]),
    ...each("ulimit", limits),
    ...each("allow", [...(build.entitlements ?? []), build.privileged && "security.insecure"]),
    ...each("provenance", [build.provenance]),
    ...each("sbom", [build.sbom]),
  ];
  const serviceContexts = contexts.filter(isService).map(([name, source]) => [name, source.slice("service:".length)]);
  return {
    context: folder,
    flags,
    inline,
    env: secrets.env,
    platforms: build.platforms ?? [],
    serviceContexts: Object.fromEntries(serviceContexts) as Record<string, string>,
  };
}

export const isAlwaysBuilt = ({ build, image, pull_policy: policy }: Service): boolean =>
  build !== undefined && (!image || policy === "build");

function buildOf(context: ServiceContext): Build[] {
  const { project, name, service, report } = context;
  const { build, image, platform } = service;
  if (!build) return [];
  if (image?.includes("@")) {
    report.at("build").warn("ignored: the image is named by its digest, which no build can have");
    return [];
  }
  if (platform && build.platforms?.length && !build.platforms.includes(platform))
    report.at("build", "platforms").error(`expected the service's platform ${quote(platform)} among them`);
  return [
    {
      service: name,
      image: image || builtImageName(project.model.name, name),
      localName: image || builtImageName(project.ownName, name),
      tags: build.tags ?? [],
      isAlways: isAlwaysBuilt(service),
      platform: platform || undefined,
      recipe: recipeOf(context, build),
    },
  ];
}

/** How to build each service that has `build`, those first whose images others start from. Throws a `ComposeError`. */
export function buildsOf(project: Project): Build[] {
  const reportOn = (name: string): Project["report"] => project.report.at("services", name);
  const builds = sortedEntries(project.model.services).flatMap(([name, service]) =>
    buildOf({ project, name, service, report: reportOn(name) }),
  );
  const byService = new Map(builds.map((build) => [build.service, build]));
  const byImage = new Map(builds.toReversed().map((build) => [build.image, build]));
  const ordered = new Set<Build>();
  const visit = (build: Build, trail: string[]): void => {
    if (ordered.has(build)) return;
    const report = reportOn(build.service).at("build");
    const twin = byImage.get(build.image)!;
    if (!isSame(twin.recipe, build.recipe))
      report.error(`${twin.service} builds ${quote(build.image)} in another way; give each its own image`);
    for (const [name, service] of Object.entries(build.recipe.serviceContexts)) {
      const [base, here] = [byService.get(service), report.at("additional_contexts", name)];
      if (!base) here.error(`there is no service ${quote(service)} with a build`);
      else if (trail.includes(service))
        here.fail(`builds start from each other in a circle: ${[...trail, service].join(" -> ")}`);
      else visit(base, [...trail, service]);
    }
    ordered.add(build);
  };
  for (const build of builds) visit(build, [build.service]);
  project.report.stopOnErrors();
  return [...ordered];
}
