import { type Node, ServiceSpec } from "../index.ts";

export function node(name: string, overrides: Partial<Node> = {}): Node {
  const engine = { id: name, hostname: name, version: "26", apiVersion: "1.45", os: "linux", arch: "x86_64" };
  const size = { nanoCpus: 2e9, memoryBytes: 2 ** 30 };
  return {
    id: name,
    name,
    endpoint: `tcp://${name}:2376`,
    address: "10.0.0.1",
    role: "worker",
    availability: "active",
    labels: {},
    state: "ready",
    surveyed: "g1",
    orphans: [],
    engine: { ...engine, ...size, labels: {}, routableContainers: true, swarm: "none" },
    ...overrides,
  };
}

/** A service whose version is in its environment. */
export function spec(version: string, { template, ...rest }: Record<string, any> = {}): ServiceSpec {
  return ServiceSpec.parse({ template: { image: "app:1", environment: { VERSION: version }, ...template }, ...rest });
}

export const port = { ingress: { ports: [{ published: 8080, target: 80 }] } };
export const volume = { mounts: [{ type: "volume", source: "shop_data", target: "/data" }] };
export const network = { networks: [{ name: "shop_default" }] };
