import type { ContainerOptions, Healthcheck, Template } from "@baton/core";
import type { Attachment, ContainerRequest } from "../engine.ts";
import { publishedOnLabel, withoutReserved } from "./labels.ts";
import { mountSettings } from "./mounts.ts";

/** The API version from which a container can be created on several networks at once. */
export const manyNetworksApi = 44;

type Options = Required<ContainerOptions>;
type Fields = Record<string, unknown>;

/** Where each option goes in the engine's request. The type makes a new option a compile error until it is here. */
const optionFields: { [Key in keyof Options]: (value: Options[Key]) => { config?: Fields; host?: Fields } } = {
  user: (User) => ({ config: { User } }),
  workingDir: (WorkingDir) => ({ config: { WorkingDir } }),
  hostname: (Hostname) => ({ config: { Hostname } }),
  domainname: (Domainname) => ({ config: { Domainname } }),
  tty: (Tty) => ({ config: { Tty } }),
  stdinOpen: (OpenStdin) => ({ config: { OpenStdin } }),
  // `macAddress` is placed by API version, below, and `platform` goes in the URL.
  macAddress: () => ({}),
  platform: () => ({}),
  init: (Init) => ({ host: { Init } }),
  readOnly: (ReadonlyRootfs) => ({ host: { ReadonlyRootfs } }),
  privileged: (Privileged) => ({ host: { Privileged } }),
  capAdd: (CapAdd) => ({ host: { CapAdd } }),
  capDrop: (CapDrop) => ({ host: { CapDrop } }),
  securityOpt: (options) => {
    // The engine does not know this option: Docker's own client turns it into two empty lists.
    const SecurityOpt = options.filter((option) => !/^systempaths[=:]unconfined$/.test(option));
    return {
      host: { SecurityOpt, ...(SecurityOpt.length < options.length && { MaskedPaths: [], ReadonlyPaths: [] }) },
    };
  },
  groupAdd: (GroupAdd) => ({ host: { GroupAdd } }),
  devices: (devices) => ({
    host: {
      Devices: devices.map(({ source, target, permissions }) => ({
        PathOnHost: source,
        PathInContainer: target,
        CgroupPermissions: permissions,
      })),
    },
  }),
  deviceCgroupRules: (DeviceCgroupRules) => ({ host: { DeviceCgroupRules } }),
  deviceRequests: (requests) => ({
    host: {
      DeviceRequests: requests.map(({ driver, count, deviceIds, capabilities, options }) => ({
        Driver: driver,
        Count: count ?? (deviceIds?.length ? 0 : -1),
        DeviceIDs: deviceIds,
        Capabilities: [capabilities],
        Options: options,
      })),
    },
  }),
  ulimits: (ulimits) => ({
    host: { Ulimits: Object.entries(ulimits).map(([Name, { soft, hard }]) => ({ Name, Soft: soft, Hard: hard })) },
  }),
  sysctls: (Sysctls) => ({ host: { Sysctls } }),
  shmSizeBytes: (ShmSize) => ({ host: { ShmSize } }),
  logging: ({ driver, options }) => ({ host: { LogConfig: { Type: driver, Config: options } } }),
  dns: (Dns) => ({ host: { Dns } }),
  dnsSearch: (DnsSearch) => ({ host: { DnsSearch } }),
  dnsOptions: (DnsOptions) => ({ host: { DnsOptions } }),
  extraHosts: (ExtraHosts) => ({ host: { ExtraHosts } }),
  networkMode: (NetworkMode) => ({ host: { NetworkMode } }),
  pid: (PidMode) => ({ host: { PidMode } }),
  ipc: (IpcMode) => ({ host: { IpcMode } }),
  uts: (UTSMode) => ({ host: { UTSMode } }),
  userns: (UsernsMode) => ({ host: { UsernsMode } }),
  cgroupns: (CgroupnsMode) => ({ host: { CgroupnsMode } }),
  cgroupParent: (CgroupParent) => ({ host: { CgroupParent } }),
  runtime: (Runtime) => ({ host: { Runtime } }),
  storageOptions: (StorageOpt) => ({ host: { StorageOpt } }),
  oomScoreAdj: (OomScoreAdj) => ({ host: { OomScoreAdj } }),
  oomKillDisable: (OomKillDisable) => ({ host: { OomKillDisable } }),
  pidsLimit: (PidsLimit) => ({ host: { PidsLimit } }),
  cpuShares: (CpuShares) => ({ host: { CpuShares } }),
  cpuPeriod: (CpuPeriod) => ({ host: { CpuPeriod } }),
  cpuQuota: (CpuQuota) => ({ host: { CpuQuota } }),
  cpuset: (CpusetCpus) => ({ host: { CpusetCpus } }),
  memorySwapBytes: (MemorySwap) => ({ host: { MemorySwap } }),
  memorySwappiness: (MemorySwappiness) => ({ host: { MemorySwappiness } }),
};

function optionSettings(options: ContainerOptions): { config: Fields; host: Fields } {
  const fieldsOf = <Key extends keyof Options>(key: Key): { config?: Fields; host?: Fields } =>
    options[key] === undefined ? {} : optionFields[key](options[key] as Options[Key]);
  const all = (Object.keys(optionFields) as (keyof Options)[]).map(fieldsOf);
  return {
    config: Object.fromEntries(all.flatMap(({ config = {} }) => Object.entries(config))),
    host: Object.fromEntries(all.flatMap(({ host = {} }) => Object.entries(host))),
  };
}

/** The engine reads 0 as "the image's", and refuses anything else under a millisecond. */
const nanoseconds = (ms: number | undefined): number | undefined => ms && Math.ceil(ms) * 1e6;

function healthcheckSettings(check: Healthcheck, api: number): Fields {
  return {
    Test: check.test,
    Interval: nanoseconds(check.intervalMs),
    Timeout: nanoseconds(check.timeoutMs),
    StartPeriod: nanoseconds(check.startPeriodMs),
    StartInterval: api >= 44 ? nanoseconds(check.startIntervalMs) : undefined,
    Retries: check.retries,
  };
}

function portBindings({ hostPorts, routedPorts }: Template, publishOn: string | undefined): Record<string, Fields[]> {
  const bindings: Record<string, Fields[]> = {};
  for (const { hostIp, published, target, protocol } of hostPorts) {
    (bindings[`${target}/${protocol}`] ??= []).push({ HostIp: hostIp ?? "", HostPort: String(published ?? "") });
  }
  for (const port of publishOn ? routedPorts : []) {
    (bindings[`${port}/tcp`] ??= []).push({ HostIp: publishOn, HostPort: "" });
  }
  return bindings;
}

export function endpointSettings({ address, aliases }: Attachment): Fields {
  return { Aliases: aliases, IPAMConfig: address ? { IPv4Address: address } : undefined };
}

/** A container with a `networkMode` joins no other network. */
export const attachmentsOf = ({ template, attachments }: ContainerRequest): Attachment[] =>
  template.options.networkMode ? [] : attachments;

function endpoints(request: ContainerRequest, api: number): Fields {
  const { macAddress, networkMode } = request.template.options;
  const modern = api >= manyNetworksApi;
  const first = { MacAddress: modern ? macAddress : undefined, GwPriority: api >= 48 ? 1 : undefined };
  if (networkMode === "bridge" && first.MacAddress) return { bridge: first };
  const attachments = attachmentsOf(request).slice(0, modern ? undefined : 1);
  return Object.fromEntries(
    attachments.map((attachment, i) => [
      attachment.network,
      {
        ...endpointSettings(attachment),
        MacAddress: modern ? attachment.macAddress : undefined,
        ...(i === 0 && first),
      },
    ]),
  );
}

/** The body of the engine's create call. `extra` is what the container's secrets and configs add. */
export function containerBody(
  request: ContainerRequest,
  api: number,
  extra: { mounts: object[]; labels: Record<string, string> } = { mounts: [], labels: {} },
): Fields {
  const { template, publishOn, client, sidecarOf } = request;
  const { config, host } = optionSettings(template.options);
  const mounts = mountSettings(template.mounts, api);
  const bindings = portBindings(template, publishOn);
  return {
    Image: template.pinnedImage ?? template.image,
    Cmd: template.command,
    // One empty string is how the engine is told to drop the image's entrypoint.
    Entrypoint: template.entrypoint?.length === 0 ? [""] : template.entrypoint,
    Env: Object.entries(template.environment).map(([name, value]) => `${name}=${value}`),
    Labels: { ...withoutReserved(template.labels), ...request.labels, ...extra.labels, [publishedOnLabel]: publishOn },
    Healthcheck: template.healthcheck && healthcheckSettings(template.healthcheck, api),
    StopSignal: template.stopSignal,
    // For when the engine itself shuts down.
    StopTimeout: Math.ceil(template.stopGraceMs / 1000),
    ExposedPorts: Object.fromEntries(Object.keys(bindings).map((port) => [port, {}])),
    MacAddress: api < manyNetworksApi ? template.options.macAddress : undefined,
    StdinOnce: client?.stdin,
    ...config,
    HostConfig: {
      NetworkMode: request.attachments[0]?.network ?? "none",
      PortBindings: bindings,
      // A task runs once: only the planner starts another.
      RestartPolicy: { Name: "no" },
      NanoCpus: template.limits.nanoCpus,
      Memory: template.limits.memoryBytes,
      MemoryReservation: softMemoryLimit(template),
      ...mounts,
      Mounts: [...mounts.Mounts, ...extra.mounts],
      ConsoleSize: client?.terminal && [client.terminal.rows, client.terminal.columns],
      ...host,
      ...(sidecarOf && { NetworkMode: `container:${sidecarOf}`, AutoRemove: true }),
    },
    NetworkingConfig: { EndpointsConfig: endpoints(request, api) },
  };
}

/** Docker refuses a soft limit under 6 MiB. A smaller reservation still counts for placement. */
function softMemoryLimit({ reservations: { memoryBytes = 0 } }: Template): number | undefined {
  return memoryBytes >= 6 * 1024 * 1024 ? memoryBytes : undefined;
}
