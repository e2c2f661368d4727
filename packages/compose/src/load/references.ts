import { quote, type Report } from "../problems.ts";
import { mapValues, own } from "../records.ts";
import { type ComposeFile, type Model, type ResourceKind, resourceKinds } from "../schema/file.ts";
import type { Service } from "../schema/service.ts";
import { suggestion } from "../text/suggest.ts";

type Services = Record<string, Service>;

/** The resources that a service names, each with its key or index under `services.NAME.KIND`. */
function usesOf(service: Service, kind: ResourceKind): [name: string, step: string | number][] {
  if (kind === "networks") return Object.keys(service.networks ?? {}).map((name) => [name, name]);
  if (kind === "volumes")
    return (service.volumes ?? []).flatMap(({ type, source }, i) => (type === "volume" && source ? [[source, i]] : []));
  const uses = [...(service[kind] ?? []), ...((kind === "secrets" && service.build?.secrets) || [])];
  return uses.map(({ source }, i) => [source, i]);
}

/** The definitions that `services` use, each with its name on the engine. */
export function usedResources(name: string, file: ComposeFile, services: Services, report: Report): Partial<Model> {
  const entries = resourceKinds.map((kind) => {
    const declared: Record<string, { name?: string; external?: boolean }> = {
      ...(kind === "networks" && { default: {} }),
      ...file[kind],
    };
    const used = new Map<string, object>();
    for (const [serviceName, service] of Object.entries(services))
      for (const [key, step] of usesOf(service, kind)) {
        const definition = own(declared, key);
        if (definition)
          used.set(key, { ...definition, name: definition.name || (definition.external ? key : `${name}_${key}`) });
        else {
          const advice =
            suggestion(key, Object.keys(declared)) || (kind === "volumes" ? '; a folder starts with "./" or "/"' : "");
          report
            .at("services", serviceName, kind, step)
            .error(`${quote(key)} is not declared under the top-level "${kind}"${advice}`);
        }
      }
    return [kind, used.size > 0 ? Object.fromEntries(used) : undefined];
  });
  return Object.fromEntries(entries) as Partial<Model>;
}

function checkCycles(services: Services, report: Report): void {
  const waitsFor = mapValues(services, (service) => Object.keys(service.depends_on ?? {}));
  const cleared = new Set<string>();
  for (const start of Object.keys(services)) {
    // Depth first with an explicit stack, because a long chain would overflow the call stack.
    const trail = [start];
    const onTrail = new Set(trail);
    for (let name = trail.at(-1); name !== undefined; name = trail.at(-1)) {
      const next = own(waitsFor, name)?.pop();
      if (next === undefined) {
        cleared.add(name);
        onTrail.delete(name);
        trail.pop();
      } else if (onTrail.has(next)) {
        const circle = [...trail.slice(trail.indexOf(next)), next].join(" -> ");
        return report
          .at("services", name, "depends_on", next)
          .error(`services wait for each other in a circle: ${circle}`);
      } else if (!cleared.has(next)) {
        trail.push(next);
        onTrail.add(next);
      }
    }
  }
}

function checkService(service: Service, report: Report): void {
  if (!service.image && !service.build && !service.provider) report.error('expected an "image"');
  if (service.network_mode && service.networks) report.at("network_mode").error('cannot be combined with "networks"');
  for (const [name, limit] of Object.entries(service.ulimits ?? {}))
    if (typeof limit === "object" && (limit.soft === undefined || limit.hard === undefined))
      report.at("ulimits", name).error('expected a number, or both "soft" and "hard"');
  const { replicas, resources: { limits, reservations } = {} } = service.deploy ?? {};
  const twins = [
    ["scale", "replicas", replicas],
    ["cpus", "resources.limits.cpus", limits?.cpus],
    ["mem_limit", "resources.limits.memory", limits?.memory],
    ["pids_limit", "resources.limits.pids", limits?.pids],
    ["mem_reservation", "resources.reservations.memory", reservations?.memory],
  ] as const;
  for (const [key, twin, value] of twins)
    if (value !== undefined && service[key] !== undefined && service[key] !== value)
      report.at(key).error(`differs from deploy.${twin}; keep one of the two`);
}

/** Checks the references between services, once the files are merged. `declared` also has the services that profiles leave out. */
export function checkModel(model: Model, declared: Services, report: Report): void {
  for (const [name, service] of Object.entries(model.services)) {
    checkService(service, report.at("services", name));
    for (const [other, { required }] of Object.entries(service.depends_on ?? {})) {
      if (own(model.services, other)) continue;
      const here = report.at("services", name, "depends_on", other);
      const profile = own(declared, other)?.profiles?.[0];
      if (profile === undefined)
        here[required ? "error" : "warn"](
          `there is no service ${quote(other)}${suggestion(other, Object.keys(declared))}`,
        );
      else if (required) here.error(`this service is off; add --profile ${profile}, or set "required: false"`);
    }
  }
  checkCycles(model.services, report);
  for (const kind of ["secrets", "configs"] as const)
    for (const [name, definition] of Object.entries(model[kind] ?? {})) {
      const keys = ["file", "environment", ...(kind === "configs" ? ["content"] : []), "external"];
      const given = Object.entries(definition).filter(
        ([key, value]) => keys.includes(key) && value !== undefined && value !== false,
      );
      if (given.length !== 1 && !definition.external && !("driver" in definition))
        report.at(kind, name).error(`expected exactly one of ${keys.join(", ")}`);
    }
}
