// Whether a move's services could run on a node. It is checked before they stop, as guarantee 5 asks.
import type { Node } from "../model/node.ts";
import type { Pin } from "../model/service.ts";
import { claimsByNode } from "../placement/claims.ts";
import { localData } from "../placement/data.ts";
import { Pass } from "../planner/pass.ts";
import { addTask } from "../planner/replacement/new-task.ts";
import { pinnedTo, withMarks } from "./moved.ts";
import type { Tied, VolumeCluster } from "./scope.ts";
import { pinnedVolumes, slotsOn, volumeName } from "./users.ts";

/** Why these volumes cannot leave their node at all, as a clause. */
export function obstacleToLeaving({ pins, services }: Tied, from: Node): string | undefined {
  const global = services.find(({ target }) => target.spec.mode === "global");
  if (global) return `${global.name} is global, and needs its own on ${from.name}`;
  for (const pin of pins) {
    const template = services.find(({ name }) => name === pin.service)?.target.spec.template;
    const inUse = template ? localData(template, pin.service, pin.slot) : pin.data;
    const path = inUse.find((data) => data.startsWith("/"));
    if (path) return `${pin.service} also writes to ${path} on ${from.name}, which is no volume`;
    const unstable = pin.data.find((data) => /\{\{[^}]*(\.Node\.|Labels|\.Task\.(ID|Name))/.test(data));
    if (unstable) return `the name ${unstable} of ${pin.service} depends on its node, task or labels`;
  }
  return undefined;
}

function takenVolume(cluster: VolumeCluster, { volumes }: Tied, to: Node): string | undefined {
  const clash = (service: string, names: string[]): string[] =>
    names.filter((name) => volumes.includes(name)).map((name) => `${to.name} has a ${name} of its own, for ${service}`);
  const pinned = cluster.pins.filter((pin) => pin.node === to.id);
  const globals = cluster.services.filter(({ target }) => target.spec.mode === "global");
  return [
    ...pinned.flatMap((pin) => clash(pin.service, pinnedVolumes(pin, to))),
    ...globals.flatMap(({ name: service, target }) => {
      const sources = localData(target.spec.template, service, to.id);
      return clash(
        service,
        sources.map((source) => volumeName(source, { service, slot: to.id }, to)),
      );
    }),
  ][0];
}

/** Why `to` cannot take them, as a clause. This places their tasks there on trial. */
export function obstacleToArriving(cluster: VolumeCluster, tied: Tied, from: Node, to: Node): string | undefined {
  if (to.state !== "ready") return `${to.name} is ${to.state}`;
  if (to.availability === "drain") return `${to.name} is drained`;
  const taken = takenVolume(cluster, tied, to);
  if (taken) return taken;

  const { now, generation } = cluster;
  const nodes = [withMarks(to, tied.volumes, null)];
  const pins = cluster.pins.map((pin): Pin => (tied.pins.includes(pin) ? pinnedTo(pin, to.id) : pin));
  const claims = [...cluster.claims];
  for (const service of tied.services) {
    const pass = new Pass({
      now,
      generation,
      nonce: "",
      service,
      tasks: [],
      nodes,
      claims: [...claims],
      pins,
      edges: [],
    });
    const staying = cluster.pins.filter((pin) => pin.service === service.name && !tied.pins.includes(pin));
    for (const slot of slotsOn(service, from, cluster.pins))
      if (!staying.some((pin) => pin.slot === slot)) addTask(pass, slot);
    const [reason] = pass.reasons;
    if (reason?.code === "no-node") return `${service.name} cannot run there: ${reason.rejections.join("; ")}`;
    claims.push({ service: "", nodes: claimsByNode(pass.tasksBySlot.values(), true) });
  }
  return undefined;
}
