import type { Endpoint, Node, Task } from "@baton/core";
import type { ContainerSummary } from "@baton/engine";
import { networksOf } from "./networks.ts";

/** Where each routed port of a running container is reached. */
export function endpointsOf(task: Task, node: Node, container: ContainerSummary): Record<string, Endpoint> {
  const first = networksOf(task)[0]?.network.name;
  const { address } = container.attachments.find(({ network }) => network === first) ?? container.attachments[0] ?? {};
  const endpointOf = (port: number): Endpoint => {
    if (task.template.options.networkMode === "host") {
      return {
        direct: { address: "127.0.0.1", port },
        published: node.address ? { address: node.address, port } : undefined,
      };
    }
    const [binding] = container.publishedPorts[port] ?? [];
    // Where the host cannot reach container addresses, as under Docker Desktop, use the published port.
    if (!node.engine.routableContainers) return { direct: binding, published: node.address ? binding : undefined };
    return { direct: address ? { address, port } : undefined, published: binding };
  };
  return Object.fromEntries(task.template.routedPorts.map((port) => [port, endpointOf(port)]));
}

export const attachedOf = ({ attachments }: ContainerSummary): Record<string, string> =>
  Object.fromEntries(attachments.flatMap(({ network, address }) => (address ? [[network, address]] : [])));
