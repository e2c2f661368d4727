import { basename, dirname, resolve } from "node:path";
import type { Budget } from "../limits.ts";
import { quote, type Report } from "../problems.ts";
import { isMapping, mapValues, own } from "../records.ts";
import { asText } from "../schema/fields.ts";
import type { Model } from "../schema/file.ts";
import type { Service } from "../schema/service.ts";
import { interpolate, type Lookup } from "../text/interpolate.ts";
import { suggestion } from "../text/suggest.ts";
import { completeService } from "./complete.ts";
import { findFiles } from "./find-files.ts";
import { FileMerger, defaultEnvFiles, withEnvFiles } from "./include.ts";
import { Reader, type FileContext, standardInput } from "./reader.ts";
import { checkModel, usedResources } from "./references.ts";

export interface LoadOptions {
  cwd: string;
  env: Record<string, string | undefined>;
  /** The stack's name. Unset, it comes from COMPOSE_PROJECT_NAME, the files or their folder. */
  name?: string;
  /** With none, the default names are looked for. `-` stands for `stdin`. */
  files?: string[];
  stdin?: Uint8Array;
  envFiles?: string[];
  profiles?: string[];
}

export interface Project {
  model: Model;
  /** Finds the file and line of a key of the model, and holds the warnings so far. */
  report: Report;
  budget: Budget;
  /** The first file's folder. */
  folder: string;
  /** What Docker Compose calls the project, whatever the stack is called. */
  ownName: string;
  /** The sources of the binds that were written as relative paths, made absolute. */
  projectPaths: Set<string>;
  /** The folder and variables that a service, secret or config was read with. */
  fileContextOf(kind: "services" | "secrets" | "configs", name: string): FileContext;
}

const listed = (text: string | undefined): string[] =>
  (text ?? "")
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

/** Reads the `.env` beside the first file. If no file was named, the `.env` in `cwd` is read too, and wins. */
function filesAndContext(options: LoadOptions, reader: Reader): [string[], FileContext] {
  const { cwd, env, files = [], envFiles = [] } = options;
  const named = (envFiles.length > 0 ? envFiles : listed(env.COMPOSE_ENV_FILES)).map((path) => resolve(cwd, path));
  const usesDefault = named.length === 0 && !/^(1|true)$/i.test(env.COMPOSE_DISABLE_ENV_FILE ?? "");
  const withDefault = (outer: Lookup, folder: string): Lookup =>
    usesDefault ? withEnvFiles(outer, defaultEnvFiles(folder), reader, reader.report) : outer;

  let lookup = withEnvFiles((name) => own(env, name), named, reader, reader.report);
  if (files.length === 0) lookup = withDefault(lookup, cwd);
  const paths =
    files.length > 0
      ? files.map((path) => (path === standardInput ? path : resolve(cwd, path)))
      : findFiles(cwd, lookup, reader);
  const first = paths.find((path) => path !== standardInput);
  const folder = first === undefined || first.startsWith("/dev/") ? cwd : dirname(first);
  return [paths, { folder, lookup: withDefault(lookup, folder) }];
}

/** The name has to be known before the files are interpolated, since they may use it. */
function nameInFiles(paths: string[], lookup: Lookup, reader: Reader): string | undefined {
  const names = paths
    .flatMap((path) => reader.documents(path, reader.report))
    .map(({ value, location }) => {
      const name = isMapping(value) ? asText(value.name) : undefined;
      return name && interpolate(name, { lookup, budget: reader.budget }, reader.report.on(location).at("name"));
    });
  return names.findLast(Boolean);
}

const asProjectName = (text: string): string =>
  text
    .toLowerCase()
    .replace(/[^a-z\d_-]/g, "")
    .replace(/^[_-]+/, "") || "default";

function activeServices(
  services: Record<string, Service>,
  profiles: string[],
  report: Report,
): Record<string, Service> {
  const known = new Set(Object.values(services).flatMap((service) => service.profiles ?? []));
  for (const profile of profiles.filter((name) => name !== "*" && !known.has(name)))
    report.warn(`no service has the profile ${quote(profile)}${suggestion(profile, known)}`);
  const isActive = ({ profiles: needed = [] }: Service): boolean =>
    needed.length === 0 || profiles.includes("*") || needed.some((profile) => profiles.includes(profile));
  return Object.fromEntries(Object.entries(services).filter(([, service]) => isActive(service)));
}

/** Reads Compose files by the Compose Specification. Throws a `ComposeError` if they are not valid. */
export function loadProject(options: LoadOptions): Project {
  const reader = new Reader(options.cwd, options.stdin);
  const [paths, { folder, lookup }] = filesAndContext(options, reader);
  const ownName = lookup("COMPOSE_PROJECT_NAME") || nameInFiles(paths, lookup, reader);
  const name = options.name ?? asProjectName(ownName ?? basename(folder));
  const context: FileContext = {
    folder,
    lookup: (variable) => (variable === "COMPOSE_PROJECT_NAME" ? name : lookup(variable)),
  };

  const merger = new FileMerger(reader);
  const { file, locations } = merger.merge(paths, context, reader.report);
  if (locations.length === 0)
    reader.report.on({ file: reader.shown(paths[0] ?? ""), line: 1 }).fail('the file is empty; expected "services"');
  const report = reader.report.on(...locations);
  if (ownName && asProjectName(ownName) !== name && ownName !== name)
    report
      .at("name")
      .warn(`volumes and networks are named after the stack ${quote(name)}, not after ${quote(ownName)}`);
  const fileContextOf: Project["fileContextOf"] = (kind, key) => merger.contexts.get(`${kind}/${key}`) ?? context;

  const { version: _version, services: declared = {}, ...rest } = file;
  const profiles = options.profiles?.length ? options.profiles : listed(lookup("COMPOSE_PROFILES"));
  const services = mapValues(activeServices(declared, profiles, reader.report), (service, key) =>
    completeService(service, fileContextOf("services", key), reader, report.at("services", key)),
  );
  const model: Model = { ...rest, ...usedResources(name, file, services, report), name, services };
  checkModel(model, declared, report);
  report.stopOnErrors();
  const { budget, projectPaths } = reader;
  return {
    model,
    report,
    budget,
    folder,
    ownName: asProjectName(ownName ?? basename(folder)),
    projectPaths,
    fileContextOf,
  };
}
