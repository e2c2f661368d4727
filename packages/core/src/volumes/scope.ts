// What an operation affects: the volumes that must move together, and the services that must stop.
import { serviceName } from "../model/basics.ts";
import type { Node } from "../model/node.ts";
import type { Claims, Pin, Service } from "../model/service.ts";
import type { VolumeOperation } from "../model/volume.ts";
import { accessOf, pinnedVolumes } from "./users.ts";

export interface VolumeCluster {
  now: number;
  generation: string;
  nodes: Node[];
  services: Service[];
  claims: Claims[];
  pins: Pin[];
}

export interface Tied {
  volumes: string[];
  pins: Pin[];
  services: Service[];
}

const runsOn = ({ claims }: VolumeCluster, { name }: Service, node: Node): boolean =>
  claims.some(({ service, nodes }) => service === name && nodes[node.id]);

/** A global service has a volume of that name on each node, so it counts only where it runs. */
export function usersOf(cluster: VolumeCluster, volume: string, node: Node, only?: "write"): Service[] {
  return cluster.services.filter((service) => {
    const access = accessOf(service, volume, node, cluster.pins);
    if (!access || (only && access !== only)) return false;
    return service.target.spec.mode !== "global" || node.availability !== "drain" || runsOn(cluster, service, node);
  });
}

/** A slot needs all its volumes on one node, and services that share a bridge network need one node too. */
export function tiedTo(cluster: VolumeCluster, volume: string, node: Node): Tied {
  const [volumes, pins, services] = [new Set([volume]), new Set<Pin>(), new Set<Service>()];
  const onNode = cluster.pins.filter((pin) => pin.node === node.id);
  const addPin = (pin: Pin): void => {
    if (pins.has(pin)) return;
    pins.add(pin);
    for (const name of pinnedVolumes(pin, node)) volumes.add(name);
    addService(cluster.services.find(({ name }) => name === pin.service));
  };
  const addService = (service: Service | undefined): void => {
    if (!service || services.has(service)) return;
    services.add(service);
    const { group } = service.target;
    if (!group) return;
    onNode.filter((pin) => pin.service === service.name).forEach(addPin);
    cluster.services.filter(({ name }) => group.services.includes(name)).forEach(addService);
  };
  for (const name of volumes) {
    onNode.filter((pin) => pinnedVolumes(pin, node).includes(name)).forEach(addPin);
    usersOf(cluster, name, node).forEach(addService);
  }
  return { volumes: [...volumes], pins: [...pins], services: [...services] };
}

const dependsOn = (service: Service, other: Service): boolean =>
  Object.keys(service.target.spec.dependsOn).some((short) => serviceName(service.stack, short) === other.name);

/** The services to suspend. */
export function affectedBy(cluster: VolumeCluster, operation: VolumeOperation, node: Node): Service[] {
  const { kind, volume, volumes, live } = operation;
  if (live) return [];
  const users = volumes.flatMap((name) => usersOf(cluster, name, node, kind === "backup" ? "write" : undefined));
  const all = new Set(kind === "move" ? [...users, ...tiedTo(cluster, volume, node).services] : users);
  // No edge can hold the calls to a service without a virtual IP, such as a database. So its callers stop too.
  for (const service of all) {
    if (service.target.hasVip || service.target.spec.job) continue;
    for (const other of cluster.services) if (dependsOn(other, service)) all.add(other);
  }

  return [...all].toSorted((a, b) => (a.name < b.name ? -1 : 1));
}
