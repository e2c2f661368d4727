import type { Client, Network, Node, Service } from "@baton/api/client";
import { retryForever } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { print } from "../terminal/output.ts";
import { reasonsOf, StallNotes } from "./display.ts";
import { watching } from "./waiting.ts";

/** A drain never moves a task away from its data, or from a bridge network that has some, so such tasks will not leave. */
const isPinnedTo = ({ reasonDetails }: Service, { name }: Node): boolean =>
  reasonDetails?.length > 0 &&
  reasonDetails.every(({ code, node }) => code === "pinned-to-drained-node" && node === name);

/** Waits until no task that can leave the node is on it. Returns the services that stay. */
async function awaitDepartures(client: Client, { id, name }: Node): Promise<string[]> {
  const notes = new StallNotes();
  let said: string | undefined;
  for await (const nodes of watching<Node[]>((watch) => client.nodes(watch))) {
    const node = nodes.find((candidate) => candidate.id === id);
    if (!node) break;
    if (node.availability !== "drain") throw new CliError(`${name} was activated again before it had drained.`, 1);
    if (node.tasks === 0) break;
    if (node.state === "lost") {
      throw new CliError(`${name} is lost, so its containers cannot be stopped. It is drained once it returns.`, 1);
    }
    const services = (await retryForever(() => client.services())).filter((each) => node.services.includes(each.name));
    if (services.length > 0 && services.every((service) => isPinnedTo(service, node))) return node.services;
    const line = `${name}: ${node.tasks} left, of ${node.services.join(", ")}`;
    if (line !== said) {
      said = line;
      print(line);
      notes.progressed();
    }
    notes.offer(reasonsOf(services));
  }
  return [];
}

/** A stop-first task leaves before its replacement is ready, so an empty node is not yet the end. */
async function awaitRecovery(client: Client, before: Service[]): Promise<void> {
  const notes = new StallNotes();
  const hadReady = new Map(before.map(({ name, replicas }) => [name, replicas.ready]));
  for await (const services of watching<Service[]>((watch) => client.services({}, watch))) {
    const short = services.filter(
      ({ name, replicas }) => replicas.ready + replicas.completed < Math.min(hadReady.get(name) ?? 0, replicas.wanted),
    );
    if (short.length === 0) return;
    notes.offer(reasonsOf(short));
  }
}

/** `before` is how the services stood when the drain was asked for. */
export async function awaitDrain(client: Client, node: Node, before: Service[]): Promise<void> {
  const staying = await awaitDepartures(client, node);
  const moved = before.filter(({ name }) => node.services.includes(name) && !staying.includes(name));
  await awaitRecovery(client, moved);
  if (staying.length === 0) return;
  const services = (await retryForever(() => client.services())).filter(({ name }) => staying.includes(name));
  const lines = [
    `${node.name} takes no new tasks, but still runs ${staying.join(", ")}.`,
    ...reasonsOf(services).map((reason) => `  ${reason}`),
    `To move its volumes: baton node drain --move-volumes ${node.name}`,
    "To stop a service: baton scale SERVICE=0",
  ];
  throw new CliError(lines.join("\n"), 1);
}

export async function awaitRemoval(client: Client, id: string): Promise<void> {
  for await (const nodes of watching<Node[]>((watch) => client.nodes(watch))) {
    if (!nodes.some((node) => node.id === id && node.removing)) return;
  }
}

export async function awaitNetwork(client: Client): Promise<void> {
  const notes = new StallNotes();
  const joined = new Set<string>();
  for await (const { state, nodes } of watching<Network>((watch) => client.network(watch))) {
    for (const { name } of nodes.filter((node) => node.joined && !joined.has(node.name))) {
      joined.add(name);
      print(`${name} has joined.`);
    }
    if (state === "enabled") return;
    if (state === "joining") {
      notes.offer(nodes.filter((node) => !node.joined).map(({ name }) => `${name}: waiting for a worker to join it`));
      continue;
    }
    const problems = nodes.flatMap(({ name, problem }) => (problem ? [`\n  ${name}: ${problem}`] : []));
    throw new CliError(`Not every node has joined.${problems.join("")}\nTo try again: baton network enable`, 1);
  }
}
