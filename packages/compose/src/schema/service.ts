import { z } from "zod";
import { cut } from "../records.ts";
import { deployKeys, DeviceRequest } from "./deploy.ts";
import {
  amount,
  command,
  count,
  duration,
  flag,
  integer,
  listOrMapping,
  mappingOr,
  oneOf,
  oneOrMany,
} from "./fields.ts";
import { orEmpty, pairs, section, size, text, textOrNumber, texts, variables, withShortForm } from "./fields.ts";
import { devices, fileUses, volumes } from "./mounts.ts";
import { ports, unbracketed } from "./ports.ts";

/** Each is `name=address`. */
const extraHosts = mappingOr(
  z
    .record(z.string(), oneOrMany(text))
    .transform((hosts) => Object.entries(hosts).flatMap(([name, addresses]) => addresses.map((ip) => `${name}=${ip}`))),
  z.array(text.refine((entry) => /^[^=:]+[=:]/.test(entry), "expected NAME=ADDRESS or NAME:ADDRESS")),
).transform((entries) =>
  entries.map((entry) => {
    const [name, address = ""] = cut(entry, entry.includes("=") ? "=" : ":");
    return `${name}=${unbracketed(address)}`;
  }),
);

const ulimits = z.record(z.string(), mappingOr(section({ soft: integer, hard: integer }), integer));

const attestation = z.preprocess((value) => (typeof value === "boolean" ? String(value) : value), text);

const Build = section({
  context: text,
  dockerfile: text,
  dockerfile_inline: text,
  args: variables,
  additional_contexts: pairs,
  cache_from: texts,
  cache_to: texts,
  entitlements: texts,
  extra_hosts: extraHosts,
  isolation: text,
  labels: pairs,
  network: text,
  no_cache: flag,
  no_cache_filter: oneOrMany(text),
  platforms: texts,
  privileged: flag,
  provenance: attestation,
  pull: flag,
  sbom: attestation,
  secrets: fileUses,
  shm_size: size,
  ssh: z.preprocess((value) => (typeof value === "string" ? [value] : value), pairs),
  tags: texts,
  target: text,
  ulimits,
});

const Healthcheck = section({
  test: z
    .preprocess((value) => (typeof value === "string" ? ["CMD-SHELL", value] : value), texts)
    .refine(
      ([kind = "NONE"]) => /^(CMD|CMD-SHELL|NONE)$/.test(kind),
      "expected a list that starts with CMD, CMD-SHELL or NONE",
    ),
  interval: duration,
  timeout: duration,
  retries: count,
  start_period: duration,
  start_interval: duration,
  disable: flag,
});

const Dependency = section({
  condition: oneOf("service_started", "service_healthy", "service_completed_successfully"),
  restart: flag,
  required: flag,
});

const Attachment = section({
  aliases: texts,
  ipv4_address: text,
  ipv6_address: text,
  link_local_ips: texts,
  mac_address: text,
  interface_name: text,
  driver_opts: pairs,
  priority: integer,
  gw_priority: integer,
});

const hookKeys = { command, user: textOrNumber, privileged: flag, working_dir: text, environment: variables };
const hooks = z.array(section(hookKeys, { required: ["command"] }));

const EnvFile = section({ path: text, required: flag, format: oneOf("raw", "dotenv") }, { required: ["path"] });

const serviceKeys = {
  annotations: pairs,
  attach: flag,
  blkio_config: z.record(z.string(), z.unknown()),
  build: withShortForm(Build, (context) => ({ context })),
  cap_add: texts,
  cap_drop: texts,
  cgroup: oneOf("host", "private"),
  cgroup_parent: text,
  command,
  configs: fileUses,
  container_name: text,
  cpu_count: count,
  cpu_percent: amount,
  cpu_period: count,
  cpu_quota: integer,
  cpu_rt_period: textOrNumber,
  cpu_rt_runtime: textOrNumber,
  cpu_shares: count,
  cpus: amount,
  cpuset: textOrNumber,
  credential_spec: section({ config: text, file: text, registry: text }),
  depends_on: listOrMapping(Dependency, "a service's name", (name) => [
    name,
    { condition: "service_started", required: true },
  ]),
  deploy: orEmpty(section(deployKeys)),
  develop: orEmpty(section({ watch: z.array(z.record(z.string(), z.unknown())) })),
  device_cgroup_rules: texts,
  devices,
  dns: oneOrMany(text),
  dns_opt: texts,
  dns_search: oneOrMany(text),
  domainname: text,
  entrypoint: command,
  env_file: oneOrMany(withShortForm(EnvFile, (path) => ({ path }))),
  environment: variables,
  expose: z.array(textOrNumber),
  extends: withShortForm(section({ service: text, file: text }, { required: ["service"] }), (service) => ({ service })),
  external_links: texts,
  extra_hosts: extraHosts,
  gpus: z.preprocess((value) => (value === "all" ? [{}] : value), z.array(DeviceRequest)),
  group_add: z.array(textOrNumber),
  healthcheck: Healthcheck,
  hostname: text,
  image: text,
  init: flag,
  ipc: text,
  isolation: text,
  label_file: oneOrMany(text),
  labels: pairs,
  links: texts,
  logging: section({ driver: text, options: pairs }),
  mac_address: text,
  mem_limit: size,
  mem_reservation: size,
  mem_swappiness: integer,
  memswap_limit: size,
  models: listOrMapping(section({ endpoint_var: text, model_var: text }).nullable(), "a model's name", (name) => [
    name,
    null,
  ]),
  network_mode: text,
  networks: listOrMapping(Attachment.nullable(), "a network's name", (name) => [name, null]),
  oom_kill_disable: flag,
  oom_score_adj: integer,
  pid: text.nullable(),
  pids_limit: integer,
  platform: text,
  ports,
  post_start: hooks,
  pre_start: z.array(section({ ...hookKeys, image: text, per_replica: flag })),
  pre_stop: hooks,
  privileged: flag,
  profiles: texts,
  provider: section({ type: text, options: z.record(z.string(), z.unknown()) }, { required: ["type"] }),
  pull_policy: text.refine(
    (policy) => /^(always|never|build|missing|if_not_present|refresh|daily|weekly|every_(\d+[wdhms])+)$/.test(policy),
    "expected always, never, missing, build, daily, weekly or every_DURATION",
  ),
  pull_refresh_after: text,
  read_only: flag,
  restart: text,
  runtime: text,
  scale: count,
  secrets: fileUses,
  security_opt: texts,
  shm_size: size,
  stdin_open: flag,
  stop_grace_period: duration,
  stop_signal: textOrNumber,
  storage_opt: pairs,
  sysctls: pairs,
  tmpfs: oneOrMany(text),
  tty: flag,
  ulimits,
  use_api_socket: flag,
  user: textOrNumber,
  userns_mode: text,
  uts: text,
  volumes,
  volumes_from: texts,
  working_dir: text,
};

function misplaced(key: string): string | undefined {
  if (Object.hasOwn(deployKeys, key)) return 'it belongs under "deploy"';
  if (key === "env" || key === "env_vars") return 'did you mean "environment"?';
  return key === "baton" ? 'did you mean "x-baton"?' : undefined;
}

export const Service = section(serviceKeys, { misplaced });
export type Service = z.output<typeof Service> & { "x-baton"?: unknown };
