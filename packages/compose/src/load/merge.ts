import { posix } from "node:path";
import { canonical } from "@baton/core";
import type { Path } from "../problems.ts";
import { cut, isMapping, type Mapping, mapValues, own, uniqueBy } from "../records.ts";
import type { FileUse } from "../schema/mounts.ts";
import type { Service } from "../schema/service.ts";

const isReplacedWhole = (path: string): boolean =>
  /^services\/[^/]+\/(command|entrypoint|healthcheck\/test)$/.test(path);

function mergeLists(path: string, base: unknown[], over: unknown[]): unknown[] {
  if (/^networks\/[^/]+\/ipam\/config$/.test(path)) {
    const pools = new Map<unknown, Mapping>();
    for (const pool of [...base, ...over].filter(isMapping))
      pools.set(pool.subnet, { ...pools.get(pool.subnet), ...pool });
    return [...pools.values()];
  }
  const present = new Set(base.map(canonical));
  return [...base, ...over.filter((item) => !present.has(canonical(item)))];
}

function mergeAt(path: string, base: unknown, over: unknown): unknown {
  if (over === undefined) return base;
  if (isReplacedWhole(path)) return over;
  if (Array.isArray(base) && Array.isArray(over)) return mergeLists(path, base, over);
  if (!isMapping(base)) return over;
  if (!isMapping(over)) return over ?? base;
  // One driver's options mean nothing to another.
  if (/^services\/[^/]+\/logging$/.test(path) && base.driver && over.driver && base.driver !== over.driver) return over;
  return { ...base, ...mapValues(over, (value, key) => mergeAt(path ? `${path}/${key}` : key, own(base, key), value)) };
}

function without(value: unknown, paths: Path[]): unknown {
  if (!isMapping(value) || paths.length === 0) return value;
  const below = new Map<unknown, Path[]>();
  for (const [key, ...rest] of paths) {
    if (!below.has(key)) below.set(key, []);
    below.get(key)?.push(rest);
  }
  const kept = Object.entries(value).filter(([key]) => !below.get(key)?.some((rest) => rest.length === 0));
  return Object.fromEntries(kept.map(([key, item]) => [key, without(item, below.get(key) ?? [])]));
}

/** Mappings merge, lists grow, and any other value is replaced. `cleared` keys are first taken out of `base`. */
export function merge<Value extends object>(base: Value, over: Value, cleared: Path[] = []): Value {
  return mergeAt("", without(base, cleared), over) as Value;
}

export const fileTarget = (kind: "secrets" | "configs", { source, target }: FileUse): string =>
  posix.resolve(kind === "secrets" ? "/run/secrets" : "/", target || source);

const sets = new Set(
  `cap_add cap_drop device_cgroup_rules dns dns_opt dns_search expose external_links extra_hosts group_add label_file
   links profiles security_opt volumes_from`.split(/\s+/),
);

/** Where a list has two entries for the same port, path or name, the last one wins. */
export function withoutRepeats(service: Service): Service {
  const { ports, volumes, devices, secrets, configs, tmpfs, env_file, networks } = service;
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
    tmpfs: tmpfs && uniqueBy(tmpfs, (entry) => cut(entry, ":")[0]),
    env_file: env_file && uniqueBy(env_file, ({ path }) => path),
    networks:
      networks && mapValues(networks, (use) => (use?.aliases ? { ...use, aliases: [...new Set(use.aliases)] } : use)),
  };
}
