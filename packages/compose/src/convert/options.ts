import type { ContainerOptions, Resources } from "@baton/core";
import type { Report } from "../problems.ts";
import { cut, filled, mapValues, sortedBy, sortedSet } from "../records.ts";
import type { DeviceRequest } from "../schema/deploy.ts";
import type { Service } from "../schema/service.ts";
import { choice, type ServiceContext } from "./context.ts";
import { securityOptionsOf } from "./security.ts";

const bytes = (size: string | undefined): number | undefined => Number(size ?? 0) || undefined;

const resources = (cpus: number | undefined, memory: string | undefined): Resources => ({
  nanoCpus: Math.round((cpus ?? 0) * 1e9) || undefined,
  memoryBytes: memory === "-1" ? undefined : bytes(memory),
});

export function resourcesOf(service: Service): { limits: Resources; reservations: Resources } {
  const { limits, reservations } = service.deploy?.resources ?? {};
  return {
    limits: resources(limits?.cpus ?? service.cpus, limits?.memory ?? service.mem_limit),
    reservations: resources(reservations?.cpus, reservations?.memory ?? service.mem_reservation),
  };
}

function deviceRequestsOf(service: Service): ContainerOptions["deviceRequests"] {
  const gpus = (service.gpus ?? []).map((gpu): DeviceRequest => ({
    ...gpu,
    capabilities: [...(gpu.capabilities ?? []), "gpu"],
  }));
  return [...gpus, ...(service.deploy?.resources?.reservations?.devices ?? [])].map((request) => ({
    driver: request.driver,
    count: request.count,
    deviceIds: filled(request.device_ids),
    capabilities: sortedSet(request.capabilities),
    options: filled(request.options),
  }));
}

function devicesOf({ service, report }: ServiceContext): ContainerOptions["devices"] {
  const devices = (service.devices ?? []).map(({ source, target = source, permissions = "rwm" }, i) => {
    if (!source.startsWith("/"))
      report.at("devices", i).error('expected a path on the node; ask for a GPU with "gpus"');
    // `/dev/x:r` names permissions and no target.
    return /^[rwm]{1,3}$/.test(target)
      ? { source, target: source, permissions: target }
      : { source, target, permissions };
  });
  return sortedBy(devices, ({ target }) => target);
}

function unshared<const Mode extends string>(
  mode: string | null | undefined,
  modes: Mode[],
  report: Report,
): Mode | undefined {
  if (!/^(service|container):/.test(mode ?? "")) return choice(mode, modes, report);
  report.error("not supported: a task is replaced on its own, so it cannot share another container's namespace");
  return undefined;
}

/** Values equal to Docker's defaults are left out, so that adding one to the file restarts nothing. */
export function optionsOf(context: ServiceContext): ContainerOptions {
  const { service, report } = context;
  const hosts = sortedBy(service.extra_hosts ?? [], (entry) => cut(entry, "=")[0]);
  const networkMode = service.network_mode === "default" ? "bridge" : service.network_mode;
  return {
    user: service.user || undefined,
    workingDir: service.working_dir || undefined,
    hostname: service.hostname || undefined,
    domainname: service.domainname || undefined,
    init: service.init,
    tty: service.tty || undefined,
    stdinOpen: service.stdin_open || undefined,
    readOnly: service.read_only || undefined,
    privileged: service.privileged || undefined,
    capAdd: filled(sortedSet(service.cap_add)),
    capDrop: filled(sortedSet(service.cap_drop)),
    securityOpt: filled(securityOptionsOf(context)),
    groupAdd: filled(sortedSet(service.group_add)),
    devices: filled(devicesOf(context)),
    deviceCgroupRules: filled(sortedSet(service.device_cgroup_rules)),
    deviceRequests: filled(deviceRequestsOf(service)),
    ulimits: filled(
      mapValues(service.ulimits, (limit) =>
        typeof limit === "number" ? { soft: limit, hard: limit } : { soft: limit.soft!, hard: limit.hard! },
      ),
    ),
    sysctls: filled(service.sysctls),
    shmSizeBytes: bytes(service.shm_size),
    logging: filled({ driver: service.logging?.driver || undefined, options: filled(service.logging?.options) }),
    dns: filled(service.dns?.filter(Boolean)),
    dnsSearch: filled(service.dns_search?.filter(Boolean)),
    dnsOptions: filled(sortedSet(service.dns_opt)),
    extraHosts: filled(hosts.map((entry) => entry.replace("=", ":"))),
    networkMode: unshared(networkMode, ["host", "none", "bridge"], report.at("network_mode")),
    macAddress: service.mac_address || undefined,
    pid: unshared(service.pid, ["host"], report.at("pid")),
    ipc: unshared(service.ipc, ["host", "private", "shareable", "none"], report.at("ipc")),
    uts: choice(service.uts, ["host"], report.at("uts")),
    userns: choice(service.userns_mode, ["host"], report.at("userns_mode")),
    cgroupns: service.cgroup,
    cgroupParent: service.cgroup_parent || undefined,
    runtime: service.runtime || undefined,
    platform: service.platform || undefined,
    storageOptions: filled(service.storage_opt),
    oomScoreAdj: service.oom_score_adj || undefined,
    oomKillDisable: service.oom_kill_disable || undefined,
    pidsLimit: (service.deploy?.resources?.limits?.pids ?? service.pids_limit) || undefined,
    cpuShares: service.cpu_shares || undefined,
    cpuPeriod: service.cpu_period || undefined,
    cpuQuota: service.cpu_quota || undefined,
    cpuset: service.cpuset || undefined,
    memorySwapBytes: bytes(service.memswap_limit),
    memorySwappiness: service.mem_swappiness,
  };
}
