import { expect, test } from "vitest";
import { ServiceSpec } from "../index.ts";
import { spec } from "../testing/fixtures.ts";
import { requiredPermissions } from "./permissions.ts";

/** The fields of every object that a schema may stand for, through its wrappers, lists, maps and unions. */
function fieldsOf({ def }: any): [string, any][] {
  if (def.type === "object") return Object.entries(def.shape);
  return [def.innerType, def.element, def.valueType, def.in, ...(def.options ?? [])].filter(Boolean).flatMap(fieldsOf);
}

function unclassified(schema, rule, path): string[] {
  return fieldsOf(schema).flatMap(([key, field]) =>
    rule.fields?.[key] ? unclassified(field, rule.fields[key], `${path}.${key}`) : [`${path}.${key}`],
  );
}

const context = {
  isOwn: (_kind, name) => name.startsWith("shop_"),
  hasDriver: () => false,
  isFreeHost: () => true,
  isReservedPort: () => false,
};

test("every field of a service's spec has a rule", () => {
  // A limit's two numbers are judged with its name.
  const limits = ["spec.template.options.ulimits.soft", "spec.template.options.ulimits.hard"];
  expect(unclassified(ServiceSpec, requiredPermissions, "spec")).toEqual(limits);
});

test("a field with no rule is found by that check, and needs privileged meanwhile", () => {
  const template = ServiceSpec.shape.template.extend({ novel: ServiceSpec.shape.job });
  expect(unclassified(ServiceSpec.extend({ template }), requiredPermissions, "spec")).toContain("spec.template.novel");
  for (const key of ["novel", "constructor"]) {
    const given = spec("v1");
    expect(requiredPermissions({ ...given, template: { ...given.template, [key]: true } }, context)).toEqual([
      "privileged",
    ]);
  }
});

test("an ordinary service needs nothing", () => {
  const template = {
    mounts: [
      { type: "volume", source: "shop_db_data", target: "/data", driver: "local" },
      { type: "volume", target: "/cache" },
      { type: "tmpfs", target: "/tmp", options: "size=64m,mode=1777,noexec" },
    ],
    networks: [{ name: "shop_default", aliases: ["api"], driverOptions: { encrypted: "" } }],
    files: [{ target: "/run/secrets/key", content: { data: "" } }],
    options: {
      user: "1000",
      privileged: false,
      capDrop: ["ALL"],
      capAdd: [],
      devices: [],
      ipc: "private",
      securityOpt: ["no-new-privileges:true"],
      sysctls: { "net.core.somaxconn": "1024" },
      ulimits: { nofile: { soft: 1024, hard: 4096 } },
      logging: { driver: "json-file", options: { "max-size": "10m" } },
    },
  };
  const ingress = { ports: [{ published: 8080, target: 80 }], routes: [{ host: "a.test", target: 80, tls: "auto" }] };
  expect(requiredPermissions(spec("v1", { template, ingress, autoscale: {}, canary: {} }), context)).toEqual([]);
});

const volume = (fields) => ({ mounts: [{ type: "volume", source: "shop_data", target: "/data", ...fields }] });
const network = (fields) => ({ networks: [{ name: "shop_default", ...fields }] });

test.each([
  ["privileged", { options: { privileged: true } }],
  ["privileged", { options: { securityOpt: ["seccomp=unconfined"] } }],
  ["privileged", { options: { sysctls: { "kernel.shmmax": "1" } } }],
  ["privileged", { options: { runtime: "other" } }],
  ["privileged", { options: { cgroupParent: "/" } }],
  ["privileged", { options: { oomScoreAdj: -1000 } }],
  ["privileged", { options: { ulimits: { rtprio: { soft: 99, hard: 99 } } } }],
  ["privileged", { labels: { "baton.task": "t1" } }],
  ["privileged", { mounts: [{ type: "tmpfs", target: "/t", options: "size=1m,rbind" }] }],
  ["capability:SYS_ADMIN", { options: { capAdd: ["cap_sys_admin"] } }],
  ["devices", { options: { devices: [{ source: "/dev/x", target: "/dev/x", permissions: "r" }] } }],
  ["devices", { options: { deviceCgroupRules: ["a *:* rwm"] } }],
  ["devices", { options: { deviceRequests: [{ capabilities: ["gpu"] }] } }],
  ...["pid", "ipc", "uts", "userns", "cgroupns", "networkMode"].map((key): [string, object] => [
    "host-namespaces",
    { options: { [key]: "host" } },
  ]),
  ["host-namespaces", network({ name: "host", external: true })],
  ["host-namespaces", network({ name: "container:bank_web" })],
  ["volume:*", volume({ source: 'shop_{{ index .Service.Labels "rest" }}' })],
  ["network:bridge", { options: { networkMode: "bridge" } }],
  ["network:bank_default", network({ name: "bank_default", external: true })],
  ["drivers", network({ driver: "macvlan" })],
  ["drivers", network({ driverOptions: { "com.docker.network.bridge.name": "docker0" } })],
  ["addresses", network({ subnet: "192.0.2.0/24" })],
  ["drivers", volume({ driverOptions: { type: "none", o: "bind", device: "/srv" } })],
  ["drivers", volume({ driver: "plugin" })],
  ["drivers", { options: { logging: { driver: "syslog" } } }],
  ["volume:bank_data", volume({ source: "bank_data" })],
  ["bind:/srv", { mounts: [{ type: "bind", source: "/srv", target: "/srv", readOnly: true }] }],
  ["port:53", { hostPorts: [{ published: 53, target: 53, protocol: "udp" }] }],
  ["secret:key", { files: [{ target: "/key", content: { secret: "key" } }] }],
])("%s is needed for %j", (permission, template) => {
  expect(requiredPermissions(spec("v1", { template }), context)).toEqual([permission]);
});
