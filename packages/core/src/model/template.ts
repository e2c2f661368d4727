import { z } from "zod";
import { ShippedPin } from "./shipping.ts";
import { Content, Milliseconds, Port, Strings } from "./basics.ts";

/** Unset fields fall back to the image's health check. `["NONE"]` turns it off. */
export const Healthcheck = z.strictObject({
  test: z.array(z.string()).optional(),
  intervalMs: Milliseconds.optional(),
  timeoutMs: Milliseconds.optional(),
  startPeriodMs: Milliseconds.optional(),
  startIntervalMs: Milliseconds.optional(),
  retries: z.int().nonnegative().optional(),
});
export type Healthcheck = z.infer<typeof Healthcheck>;

/** Shipped from the project. A bind is content of the release, and a volume is filled from it once. */
const project = z
  .strictObject({
    path: z
      .string()
      .max(4096)
      .regex(/^\.\.?(\/|$)/, "expected a relative path such as ./site"),
    pin: ShippedPin,
  })
  .optional();

/** Names are the engine's (`shop_data`). A volume with no `source` is anonymous. */
export const Mount = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("volume"),
    source: z.string().min(1).optional(),
    target: z.string().min(1),
    readOnly: z.boolean().default(false),
    noCopy: z.boolean().optional(),
    subpath: z.string().optional(),
    external: z.boolean().optional(),
    driver: z.string().optional(),
    driverOptions: Strings.optional(),
    labels: Strings.optional(),
    project,
  }),
  z.strictObject({
    type: z.literal("bind"),
    source: z.string().min(1),
    target: z.string().min(1),
    readOnly: z.boolean().default(false),
    createHostPath: z.boolean().optional(),
    propagation: z.string().optional(),
    selinux: z.enum(["z", "Z"]).optional(),
    project,
  }),
  z.strictObject({
    type: z.literal("tmpfs"),
    target: z.string().min(1),
    /** As for mount(8): `size=64m,mode=1777`. */
    options: z.string().optional(),
  }),
]);
export type Mount = z.infer<typeof Mount>;

/** A secret or a config. `target` is an absolute path in the container. */
export const File = z.strictObject({
  target: z.string().startsWith("/"),
  content: Content,
  uid: z.int().nonnegative().default(0),
  gid: z.int().nonnegative().default(0),
  mode: z.int().min(0).max(0o7777).default(0o444),
});
export type File = z.infer<typeof File>;

/** `name` is the engine's (`shop_default`). The service's own names are added to `aliases` for it. */
export const Network = z.strictObject({
  name: z.string().min(1),
  aliases: z.array(z.string()).default([]),
  address: z.ipv4().optional(),
  external: z.boolean().optional(),
  internal: z.boolean().optional(),
  /** Unset for `bridge` and `overlay`, between which Baton chooses. */
  driver: z.string().optional(),
  driverOptions: Strings.optional(),
  labels: Strings.optional(),
  subnet: z.cidrv4().optional(),
  gateway: z.ipv4().optional(),
});
export type Network = z.infer<typeof Network>;

/** A port that the container publishes itself: `mode: host`, or UDP. With no `published` the engine picks. */
export const HostPort = z.strictObject({
  hostIp: z.string().optional(),
  published: Port.optional(),
  target: Port,
  protocol: z.enum(["tcp", "udp", "sctp"]).default("tcp"),
});
export type HostPort = z.infer<typeof HostPort>;

/** A command that runs inside a task's container. */
export const Hook = z.strictObject({
  command: z.array(z.string()).min(1),
  user: z.string().optional(),
  privileged: z.boolean().optional(),
  workingDir: z.string().optional(),
  environment: Strings.optional(),
});
export type Hook = z.infer<typeof Hook>;

export const Resources = z.strictObject({
  nanoCpus: z.int().nonnegative().optional(),
  memoryBytes: z.int().nonnegative().optional(),
});
export type Resources = z.infer<typeof Resources>;

/** Settings that go to the engine as they are and that the planner never reads, `networkMode` aside. */
export const ContainerOptions = z
  .strictObject({
    user: z.string(),
    workingDir: z.string(),
    hostname: z.string(),
    domainname: z.string(),
    init: z.boolean(),
    tty: z.boolean(),
    stdinOpen: z.boolean(),
    readOnly: z.boolean(),
    privileged: z.boolean(),
    capAdd: z.array(z.string()),
    capDrop: z.array(z.string()),
    securityOpt: z.array(z.string()),
    groupAdd: z.array(z.string()),
    devices: z.array(z.strictObject({ source: z.string(), target: z.string(), permissions: z.string() })),
    deviceCgroupRules: z.array(z.string()),
    deviceRequests: z.array(
      z.strictObject({
        driver: z.string().optional(),
        count: z.int().optional(),
        deviceIds: z.array(z.string()).optional(),
        capabilities: z.array(z.string()),
        options: Strings.optional(),
      }),
    ),
    ulimits: z.record(z.string(), z.strictObject({ soft: z.int(), hard: z.int() })),
    sysctls: Strings,
    shmSizeBytes: z.int().nonnegative(),
    logging: z.strictObject({ driver: z.string().optional(), options: Strings.optional() }),
    dns: z.array(z.string()),
    dnsSearch: z.array(z.string()),
    dnsOptions: z.array(z.string()),
    /** Each is `name:address`. */
    extraHosts: z.array(z.string()),
    networkMode: z.enum(["host", "none", "bridge"]),
    macAddress: z.string(),
    pid: z.literal("host"),
    ipc: z.enum(["host", "private", "shareable", "none"]),
    uts: z.literal("host"),
    userns: z.literal("host"),
    cgroupns: z.enum(["host", "private"]),
    cgroupParent: z.string(),
    runtime: z.string(),
    platform: z.string(),
    storageOptions: Strings,
    oomScoreAdj: z.int(),
    oomKillDisable: z.boolean(),
    pidsLimit: z.int(),
    cpuShares: z.int(),
    cpuPeriod: z.int(),
    cpuQuota: z.int(),
    cpuset: z.string(),
    memorySwapBytes: z.int(),
    memorySwappiness: z.int(),
  })
  .partial();
export type ContainerOptions = z.infer<typeof ContainerOptions>;

/** All that a container is made from. Any change to it replaces the service's tasks. */
export const Template = z.strictObject({
  image: z.string().min(1).max(512),
  /** What `image` stood for at deploy, set by Baton: `name@sha256:…`, or a local image's id. A client may give a shipped pin. */
  pinnedImage: z.string().optional(),
  command: z.array(z.string()).optional(),
  entrypoint: z.array(z.string()).optional(),
  environment: Strings.default({}),
  labels: Strings.default({}),
  healthcheck: Healthcheck.optional(),
  ready: z
    .strictObject({
      http: z
        .string()
        .regex(/^\/[\x21-\x7e]*$/)
        .optional(),
      port: Port,
    })
    .optional(),
  postStart: z.array(Hook).max(20).optional(),
  preStop: z.array(Hook).max(20).optional(),
  stopSignal: z.string().optional(),
  stopGraceMs: Milliseconds.default(10_000),
  /** Container ports that the edge sends traffic to, set by Baton from the service's ingress. */
  routedPorts: z.array(Port).default([]),
  hostPorts: z.array(HostPort).default([]),
  mounts: z.array(Mount).default([]),
  files: z.array(File).default([]),
  networks: z.array(Network).default([]),
  /** Set by Baton. `both` is for a stack that began on bridges: it keeps them, and joins overlays too. */
  networking: z.enum(["bridge", "overlay", "both"]).optional(),
  limits: Resources.default({}),
  reservations: Resources.default({}),
  options: ContainerOptions.default({}),
  /** Set by Baton for `sleep: pause`. Baton then runs the health check, as a pause would trip up the engine's. */
  pausable: z.boolean().optional(),
  /** Set by Baton for a service with a schedule. Only its runs are started, and never a slot's task. */
  scheduled: z.boolean().optional(),
  /** Raised to replace tasks when nothing else has changed. */
  restartCount: z.int().nonnegative().optional(),
});
export type Template = z.infer<typeof Template>;

export const hasPorts = ({ routedPorts, hostPorts }: Template): boolean => routedPorts.length + hostPorts.length > 0;
