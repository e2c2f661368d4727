import { posix } from "node:path";
import { canonical } from "@baton/core";
import type { Path } from "../problems.ts";
import { isMapping, type Mapping, mapValues, own, uniqueBy } from "../records.ts";
import type { FileUse } from "../schema/mounts.ts";
import type { Service } from "../schema/service.ts";

const isReplacedWhole = (path: string): boolean =>
  /^services\/[^/]+\/(command|entrypoint|healthcheck\/test)$/.test(path);

function mergeAt(path: string, base: unknown, over: unknown): unknown {
  if (over === undefined) return base;
  if (isReplacedWhole(path)) return over;
  if (Array.isArray(base) && Array.isArray(over)) return [...base, ...over];
  if (!isMapping(base)) return over;
  if (!isMapping(over)) return over ?? base;
  // One driver's options mean nothing to another.
  if (/^services\/[^/]+\/logging$/.test(path) && base.driver && over.driver && base.driver !== over.driver) return over;
  return { ...base, ...mapValues(over, (value, key) => mergeAt(path ? `${path}/${key}` : key, own(base, key), value)) };
}

function without(value: unknown, [key, ...rest]: Path): unknown {
  if (!isMapping(value) || typeof key !== "string" || !Object.hasOwn(value, key)) return value;
  const { [key]: inner, ...others } = value;
  return rest.length === 0 ? others : { ...value, [key]: without(inner, rest) };
}

/** Mappings merge, lists grow, and any other value is replaced. `cleared` keys are first taken out of `base`. */
export function merge<Value extends object>(base: Value, over: Value, cleared: Path[] = []): Value {
  return mergeAt("", cleared.reduce<unknown>(without, base), over) as Value;
}

export const fileTarget = (kind: "secrets" | "configs", { source, target }: FileUse): string =>
  posix.resolve(kind === "secrets" ? "/run/secrets" : "/", target || source);

const sets = new Set(
  `cap_add cap_drop device_cgroup_rules dns dns_opt dns_search expose external_links extra_hosts group_add label_file
   links profiles security_opt tmpfs volumes_from`.split(/\s+/),
);

/** Of the entries of a list that claim the same thing, the last one stays. */
export function withoutRepeats(service: Service): Service {
  const { ports, volumes, devices, secrets, configs, env_file, networks } = service;
  const unique: Mapping = mapValues(service as Mapping, (value, key) =>
    sets.has(key) && Array.isArray(value) ? [...new Set(value)] : value,
  );
  return {
    ...unique,
    ports:
      ports &&
      uniqueBy(ports, (port) => canonical([port.host_ip ?? "0.0.0.0", port.published, port.target, port.protocol])),
    volumes: volumes && uniqueBy(volumes, ({ target }) => target),
    devices: devices && uniqueBy(devices, ({ source, target }) => target ?? source),
    secrets: secrets && uniqueBy(secrets, (use) => fileTarget("secrets", use)),
    configs: configs && uniqueBy(configs, (use) => fileTarget("configs", use)),
    env_file: env_file && uniqueBy(env_file, ({ path }) => path),
    networks:
      networks && mapValues(networks, (use) => (use?.aliases ? { ...use, aliases: [...new Set(use.aliases)] } : use)),
  };
}
