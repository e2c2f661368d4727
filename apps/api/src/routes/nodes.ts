import { addNode, enableNetwork, removeNode, updateNode } from "@baton/store";
import { z } from "zod";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { checkAddress, checkNewNode } from "../node-check.ts";
import { Flag, NodePath } from "../schemas/parameters.ts";
import { AddNodeRequest, UpdateNodeRequest } from "../schemas/requests.ts";
import { Network, Node, SavedNode } from "../schemas/resources.ts";
import { handOverImages } from "../shipping/hand-over.ts";
import { listNodes, viewNetwork, viewNode } from "../views/nodes.ts";

export function addNodeRoutes(routing: Routing): void {
  const { store } = routing;
  addRoute(routing, {
    path: "/v1/nodes",
    operationId: "listNodes",
    summary: "List the nodes",
    answer: json(z.array(Node), "By name."),
    watch: true,
    handle: () => listNodes(store),
  });

  addRoute(routing, {
    method: "post",
    path: "/v1/nodes",
    operationId: "addNode",
    summary: "Check an engine and add it as a node",
    body: AddNodeRequest,
    status: 201,
    answer: json(SavedNode, "It is added, or its endpoint and credentials are renewed."),
    handle: async ({ body }, context) => {
      const { node, warnings } = await checkNewNode(body, await listNodes(store));
      const { name } = await addNode(store, node);
      context.header("location", `/v1/nodes/${name}`);
      return { ...(await viewNode(store, name)), warnings };
    },
  });

  addRoute(routing, {
    path: "/v1/nodes/{node}",
    operationId: "getNode",
    summary: "Show a node",
    params: NodePath,
    answer: json(Node, "The node."),
    handle: ({ node }) => viewNode(store, node),
  });

  addRoute(routing, {
    method: "patch",
    path: "/v1/nodes/{node}",
    operationId: "updateNode",
    summary: "Change a node's labels, role, address or availability",
    params: NodePath,
    body: UpdateNodeRequest,
    answer: json(SavedNode, "It is changed. Tasks move within each service's budget."),
    handle: async ({ node, body: { allowPublicAddress, ...update } }) => {
      const warnings = update.address === undefined ? [] : checkAddress(update.address, allowPublicAddress);
      const { name } = await updateNode(store, node, update);
      return { ...(await viewNode(store, name)), warnings };
    },
  });

  addRoute(routing, {
    method: "delete",
    path: "/v1/nodes/{node}",
    operationId: "removeNode",
    summary: "Remove a node",
    params: NodePath,
    query: z.object({ force: Flag.optional().describe("Even if it has tasks or data.") }),
    status: 204,
    answer: { description: "It is removed, or is `removing` until its tasks have stopped." },
    handle: async ({ node, force = false }) => {
      await handOverImages(store, node, { force });
      await removeNode(store, node, { force });
    },
  });

  addRoute(routing, {
    path: "/v1/network",
    operationId: "getNetwork",
    summary: "Say whether networks span the nodes",
    answer: json(Network, "Node by node."),
    watch: true,
    handle: () => viewNetwork(store),
  });

  addRoute(routing, {
    method: "post",
    path: "/v1/network/enable",
    operationId: "enableNetwork",
    summary: "Join the engines, so that networks span the nodes",
    status: 202,
    answer: json(Network, "The workers were asked to."),
    handle: () => enableNetwork(store).then(() => viewNetwork(store)),
  });
}
