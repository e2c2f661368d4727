// The permissions that each field of a spec needs. A field that is not listed here needs `privileged`.
import type { Content } from "../model/basics.ts";
import type {
  BasicAuth,
  HttpRoute,
  Ingress,
  IngressPort,
  Middleware,
  Redirect,
  SharedMiddleware,
} from "../model/ingress.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { ContainerOptions, File, Hook, HostPort, Mount, Network, Template } from "../model/template.ts";
import type { Permission } from "../model/token.ts";
import { isProjectMount } from "../project-files.ts";
import type { NameKind } from "./ownership.ts";

export interface RuleContext {
  isOwn(kind: NameKind, name: string): boolean;
  hasDriver(name: string): boolean;
  isFreeHost(host: string): boolean;
  isReservedPort(port: number): boolean;
}

export interface Rule<Value = never> {
  (value: Value, context: RuleContext): Permission[];
  /** For an object: the rule of each field. */
  fields?: Record<string, Rule>;
}

type KeyOf<Value> = Value extends unknown ? keyof Value : never;
type FieldOf<Value, Key> = Value extends unknown ? (Key extends keyof Value ? NonNullable<Value[Key]> : never) : never;
type Rules<Value> = { [Key in KeyOf<Value>]: Rule<FieldOf<Value, Key>> };

/** For an object or a list of them. `whole` checks what depends on several fields. */
function fields<Value extends object>(rules: Rules<Value>, whole?: Rule<Value>): Rule<Value | Value[]> {
  const table = rules as Record<string, Rule>;
  const check = (item: Value, context: RuleContext): Permission[] => [
    ...(whole?.(item, context) ?? []),
    ...Object.entries(item).flatMap(([key, value]): Permission[] => {
      if (value === undefined) return [];
      return Object.hasOwn(table, key) ? table[key]!(value as never, context) : ["privileged"];
    }),
  ];
  const rule: Rule<Value | Value[]> = (value, context) =>
    (Array.isArray(value) ? value : [value]).flatMap((item) => check(item, context));
  return Object.assign(rule, { fields: table });
}

/** The field affects only the container or the service's own tasks. */
const harmless: Rule<unknown> = () => [];
/** Baton overwrites what a client sends. */
const setByBaton = harmless;
/** The `whole` rule of the object checks this field. */
const checkedByWhole = harmless;

const each = <Key extends string>(...keys: Key[]): Record<Key, Rule<unknown>> =>
  Object.fromEntries(keys.map((key) => [key, harmless])) as Record<Key, Rule<unknown>>;
const plain = (...keys: string[]): Rule<object> => fields<Record<string, unknown>>(each(...keys)) as Rule<object>;

const when = (condition: boolean | undefined, permission: Permission): Permission[] => (condition ? [permission] : []);
const isSet = (value: unknown): boolean =>
  typeof value === "object" ? Object.keys(value!).length > 0 : value !== false;
const needs =
  (permission: Permission): Rule<unknown> =>
  (value) =>
    when(isSet(value), permission);
const unless = (pattern: RegExp, texts: string[], permission: Permission): Permission[] =>
  when(!texts.every((text) => pattern.test(text)), permission);
const hostNamespace: Rule<string> = (mode) => when(mode === "host", "host-namespaces");

/** Labels under `baton.` decide which containers Baton adopts and removes. */
const labels: Rule<Record<string, string>> = (map) => unless(/^(?!baton\.)/, Object.keys(map), "privileged");

/** A stored spec has only blobs. `externalSecrets` says which came from `baton secret`. */
const content = fields<Content>({ ...each("data", "blob"), secret: (name) => [`secret:${name}`] });

/** Docker remembers a volume's or network's driver options, so using it by name alone also needs `drivers`. */
function permissionsForName(kind: "volume" | "network", name: string, context: RuleContext): Permission[] {
  return context.isOwn(kind, name) ? when(context.hasDriver(name), "drivers") : [`${kind}:${name}`];
}

/** The file's author chooses the labels, so a name with a label placeholder could be any name. */
const anyIfFromLabel = (source: string): string => (/\{\{.*\.Service\.Labels/s.test(source) ? "*" : source);

const tmpfsOption = /^((size|mode|uid|gid|nr_inodes)=\w+%?|r[ow]|(no)?exec|no(suid|dev|atime)|)$/;
const logOption = /^(max-size|max-file|compress|mode|max-buffer-size|tag|labels|env)$/;

const mount = fields<Mount>(
  {
    ...each("target", "readOnly", "noCopy", "subpath", "external", "createHostPath", "selinux"),
    type: checkedByWhole,
    source: checkedByWhole,
    // The planner refuses a pin or a volume name that is not the stack's own: see releases/shipped.ts.
    project: plain("path", "pin"),
    driver: (driver) => when(driver !== "local", "drivers"),
    // The local driver mounts any device or path of the host that its options name.
    driverOptions: needs("drivers"),
    labels,
    propagation: (mode) => unless(/^r?(private|slave)$/, [mode], "privileged"),
    options: (text) => unless(tmpfsOption, text.split(","), "privileged"),
  },
  (one, context) => {
    if (isProjectMount(one)) return [];
    switch (one.type) {
      case "bind":
        return [`bind:${anyIfFromLabel(one.source)}`];
      case "volume":
        return one.source === undefined ? [] : permissionsForName("volume", anyIfFromLabel(one.source), context);
      case "tmpfs":
        return [];
    }
  },
);

const network = fields<Network>({
  ...each("aliases", "external", "internal"),
  // The engine reads these names as it does a `network_mode`.
  name: (name, context) =>
    /^(host$|container:)/.test(name) ? ["host-namespaces"] : permissionsForName("network", name, context),
  driver: needs("drivers"),
  driverOptions: (map) => unless(/^(encrypted|com\.docker\.network\.driver\.mtu)$/, Object.keys(map), "drivers"),
  labels,
  // The host routes a subnet's addresses to the network, so a container could capture traffic meant for them.
  subnet: needs("addresses"),
  gateway: needs("addresses"),
  address: needs("addresses"),
});

const options = fields<ContainerOptions>({
  ...each("user", "workingDir", "hostname", "domainname", "init", "tty", "stdinOpen", "readOnly", "capDrop"),
  ...each("groupAdd", "shmSizeBytes", "dns", "dnsSearch", "dnsOptions", "extraHosts", "platform", "pidsLimit"),
  ...each("cpuShares", "cpuPeriod", "cpuQuota", "cpuset", "memorySwapBytes", "memorySwappiness"),
  ulimits: (map) => unless(/^(nofile|nproc|memlock|stack|core)$/, Object.keys(map), "privileged"),
  privileged: needs("privileged"),
  capAdd: (names) => names.map((name): Permission => `capability:${name.toUpperCase().replace(/^CAP_/, "")}`),
  securityOpt: (list) => unless(/^no-new-privileges([=:]true)?$/, list, "privileged"),
  sysctls: (map) => unless(/^net\.[\w.]+$/, Object.keys(map), "privileged"),
  cgroupParent: needs("privileged"),
  runtime: needs("privileged"),
  oomScoreAdj: (score) => when(score < 0, "privileged"),
  oomKillDisable: needs("privileged"),
  devices: fields(each("source", "target", "permissions"), needs("devices")),
  deviceCgroupRules: needs("devices"),
  deviceRequests: fields(each("driver", "count", "deviceIds", "capabilities", "options"), needs("devices")),
  // Other log drivers make the engine itself connect to an address or a socket.
  logging: fields<NonNullable<ContainerOptions["logging"]>>({
    driver: (driver) => unless(/^(json-file|local|none)$/, [driver], "drivers"),
    options: (map) => unless(logOption, Object.keys(map), "drivers"),
  }),
  storageOptions: needs("drivers"),
  macAddress: needs("addresses"),
  networkMode: (mode, context) => (mode === "bridge" ? ["network:bridge"] : hostNamespace(mode, context)),
  pid: hostNamespace,
  ipc: hostNamespace,
  uts: hostNamespace,
  userns: hostNamespace,
  cgroupns: hostNamespace,
});

const hook = fields<Hook>({ ...each("command", "user", "workingDir", "environment"), privileged: needs("privileged") });

const template = fields<Template>({
  ...each("image", "command", "entrypoint", "environment", "stopSignal", "stopGraceMs"),
  pinnedImage: setByBaton,
  routedPorts: setByBaton,
  networking: setByBaton,
  pausable: setByBaton,
  scheduled: setByBaton,
  restartCount: setByBaton,
  labels,
  healthcheck: plain("test", "intervalMs", "timeoutMs", "startPeriodMs", "startIntervalMs", "retries"),
  ready: plain("http", "port"),
  limits: plain("nanoCpus", "memoryBytes"),
  reservations: plain("nanoCpus", "memoryBytes"),
  // Docker's firewall rules can divert a port's traffic even when another program listens on it.
  hostPorts: fields<HostPort>(
    { ...each("hostIp", "target", "protocol"), published: checkedByWhole },
    ({ published }) => [`port:${published ?? "any"}`],
  ),
  postStart: hook,
  preStop: hook,
  mounts: mount,
  files: fields<File>({ ...each("target", "uid", "gid", "mode"), content }),
  networks: network,
  options,
});

const certificate = fields<{ certificate: Content; key: Content }>({ certificate: content, key: content });
const tls: Rule<NonNullable<HttpRoute["tls"]>> = (value, context) =>
  typeof value === "string" ? [] : certificate(value, context);

const headerEdits = plain("name", "value", "httpsOnly");

const middleware = fields<Middleware>({
  ...each("kind", "permanent", "port", "pattern", "replacement", "ranges", "requests", "periodMs", "burst", "header"),
  ...each("bytes", "realm", "removeHeader", "userHeader", "keepMethod", "sendHeaders", "copyHeaders", "copyPattern"),
  ...each(
    "copyCookies",
    "origins",
    "originPatterns",
    "vary",
    "encodings",
    "minBytes",
    "types",
    "excludedTypes",
    "type",
  ),
  ...each("prefixes"),
  // An address is in the stack itself, and another stack must be one that the token may see: see releases/middlewares.ts.
  ...each("name", "stack"),
  address: plain("service", "port", "path"),
  client: plain("depth", "excluded"),
  statuses: plain("from", "to", "becomes"),
  request: headerEdits,
  response: headerEdits,
  preflight: headerEdits,
  users: content,
  page: content,
});

const route = fields<HttpRoute>(
  {
    ...each("path", "match", "target", "protocol", "plainHttp", "closed", "stripPrefixes", "stickyCookie"),
    host: checkedByWhole,
    tls: Object.assign(tls, { fields: certificate.fields }),
    httpsRedirect: plain("permanent", "port"),
    middlewares: middleware,
    redirects: fields<Redirect>(each("pattern", "replacement", "permanent")),
    basicAuth: fields<BasicAuth>({ ...each("realm", "removeHeader", "userHeader"), users: content }),
  },
  ({ host = "*" }, context) => when(host.startsWith("*") || !context.isFreeHost(host), `route:${host}`),
);

const ingress = fields<Ingress>({
  ports: fields<IngressPort>({
    ...each("hostIp", "target", "protocol"),
    published: (port, context) => when(context.isReservedPort(port), `port:${port}`),
  }),
  routes: route,
  sharedMiddlewares: fields<SharedMiddleware>({ name: harmless, middlewares: middleware }),
  middlewarePorts: setByBaton,
});

const updateConfig = plain("parallelism", "order", "delayMs", "monitorMs", "maxFailureRatio", "failureAction");

export const requiredPermissions = fields<ServiceSpec>({
  ...each("mode", "job", "replicas", "imageSource", "labels", "dependsOn", "onNodeLoss", "sharesData", "endpointMode"),
  ...each("drainTimeoutMs", "holdTimeoutMs", "progressDeadlineMs", "exclusive"),
  imageNodes: setByBaton,
  secretFiles: setByBaton,
  imagePlatforms: harmless,
  livePaths: plain("node", "sources"),
  externalSecrets: (names) => names.map((name): Permission => `secret:${name}`),
  template,
  ingress,
  placement: fields<ServiceSpec["placement"]>({
    ...each("spread", "maxPerNode"),
    constraints: plain("attribute", "equals", "value"),
  }),
  update: updateConfig,
  rollback: updateConfig,
  restart: plain("condition", "delayMs", "maxAttempts", "windowMs"),
  autoscale: plain("min", "max", "concurrency", "cpu", "windowMs", "idleMs", "sleep"),
  schedule: fields<NonNullable<ServiceSpec["schedule"]>>(each("cron", "timezone", "overlap", "timeoutMs", "catchUpMs")),
  canary: fields<NonNullable<ServiceSpec["canary"]>>({
    ...each("intervalMs", "maxErrorRatio", "maxLatencyRatio", "minRequests", "header"),
    steps: plain("percent", "manual"),
  }),
});
