import type { Report } from "../problems.ts";
import { cut, filled, mapValues, own } from "../records.ts";
import type { Service } from "../schema/service.ts";
import type { Lookup } from "../text/interpolate.ts";
import { withoutRepeats } from "./merge.ts";
import { isFile, type Reader, type FileContext } from "./reader.ts";

type Variables = Record<string, string | null>;

const inherit = (variables: Variables | undefined, lookup: Lookup): Variables =>
  mapValues(variables, (value, name) => value ?? lookup(name) ?? null);

function environmentOf(service: Service, lookup: Lookup, reader: Reader, report: Report): Variables {
  const declared = inherit(service.environment, lookup);
  const files = (service.env_file ?? [])
    .map((file, i) => ({ ...file, referrer: report.at("env_file", i) }))
    .filter(({ path, required = true }) => required || isFile(path));
  const fromFiles = reader.variables(files, (name) => lookup(name) ?? own(declared, name) ?? undefined);
  return { ...Object.fromEntries(fromFiles), ...declared };
}

function labelsOf(service: Service, lookup: Lookup, reader: Reader, report: Report): Record<string, string> {
  const files = (service.label_file ?? []).map((path, i) => ({ path, referrer: report.at("label_file", i) }));
  return { ...Object.fromEntries(reader.variables(files, lookup)), ...service.labels };
}

/** Implicit dependencies: the services that this one names in keys other than `depends_on`. */
function impliedDependencies(service: Service): NonNullable<Service["depends_on"]> {
  const linked = (service.links ?? []).map((link) => cut(link, ":")[0]);
  const shared = [service.network_mode, service.ipc, service.pid].flatMap(
    (mode) => /^service:(.*)/.exec(mode ?? "")?.[1] ?? [],
  );
  const lenders = (service.volumes_from ?? []).map((from) => cut(from, ":")[0]).filter((name) => name !== "container");
  return Object.fromEntries([
    ...lenders.map((name) => [name, {}] as const),
    ...[...linked, ...shared].map((name) => [name, { restart: true }] as const),
  ]);
}

/** A merged service with its env files read and its defaults filled in. */
export function completeService(
  merged: Service,
  { folder, lookup }: FileContext,
  reader: Reader,
  report: Report,
): Service {
  const service = withoutRepeats(merged);
  const { build, networks, secrets } = service;
  const complete = <Hook extends { environment?: Variables }>(hooks: Hook[] | undefined): Hook[] | undefined =>
    hooks?.map((hook) => ({ ...hook, environment: filled(inherit(hook.environment, lookup)) }));
  const dependencies = mapValues({ ...impliedDependencies(service), ...service.depends_on }, (dependency) => ({
    condition: "service_started" as const,
    ...dependency,
    required: dependency.required ?? true,
  }));
  return {
    ...service,
    build: build && {
      context: folder,
      ...(build.dockerfile_inline === undefined && { dockerfile: "Dockerfile" }),
      ...build,
      args: filled(
        Object.fromEntries(Object.entries(inherit(build.args, lookup)).filter(([, value]) => value !== null)),
      ),
    },
    depends_on: filled(dependencies),
    env_file: undefined,
    environment: filled(environmentOf(service, lookup, reader, report)),
    healthcheck: service.healthcheck && { ...service.healthcheck, test: filled(service.healthcheck.test) },
    label_file: undefined,
    labels: filled(labelsOf(service, lookup, reader, report)),
    networks: filled(networks) ?? (service.network_mode || service.provider ? undefined : { default: null }),
    post_start: complete(service.post_start),
    pre_start: complete(service.pre_start),
    pre_stop: complete(service.pre_stop),
    secrets: secrets?.map((use) => ({ ...use, target: use.target || `/run/secrets/${use.source}` })),
  };
}
