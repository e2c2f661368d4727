import { addNode, enableNetwork, removeNode, updateNode } from "@baton/store";
import { z } from "zod";
import { addReadRoute, body, json, problems, type Routing } from "../http/routing.ts";
import { checkAddress, checkNewNode } from "../node-check.ts";
import { Flag, NodePath } from "../schemas/parameters.ts";
import { AddNodeRequest, UpdateNodeRequest } from "../schemas/requests.ts";
import { Network, Node, SavedNode } from "../schemas/resources.ts";
import { listNodes, viewNetwork, viewNode } from "../views/nodes.ts";

export function addNodeRoutes(routing: Routing): void {
  const { app, store } = routing;
  addReadRoute(routing, {
    path: "/v1/nodes",
    operationId: "listNodes",
    summary: "List the nodes",
    answer: json(z.array(Node), "By name."),
    watch: true,
    read: () => listNodes(store),
  });

  app.openapi(
    {
      method: "post",
      path: "/v1/nodes",
      operationId: "addNode",
      summary: "Check an engine and add it as a node",
      request: { body: body(AddNodeRequest) },
      responses: { 201: json(SavedNode, "It is added, or its endpoint and credentials are renewed."), ...problems },
    },
    async (context) => {
      const { node, warnings } = await checkNewNode(context.req.valid("json"), await listNodes(store));
      const { name } = await addNode(store, node);
      context.header("location", `/v1/nodes/${name}`);
      return context.json({ ...(await viewNode(store, name)), warnings }, 201);
    },
  );

  addReadRoute(routing, {
    path: "/v1/nodes/{node}",
    operationId: "getNode",
    summary: "Show a node",
    params: NodePath,
    answer: json(Node, "The node."),
    read: ({ node }) => viewNode(store, node),
  });

  app.openapi(
    {
      method: "patch",
      path: "/v1/nodes/{node}",
      operationId: "updateNode",
      summary: "Change a node's labels, role, address or availability",
      request: { params: NodePath, body: body(UpdateNodeRequest) },
      responses: { 200: json(SavedNode, "It is changed. Tasks move within each service's budget."), ...problems },
    },
    async (context) => {
      const { allowPublicAddress, ...update } = context.req.valid("json");
      const warnings = update.address === undefined ? [] : checkAddress(update.address, allowPublicAddress);
      const { name } = await updateNode(store, context.req.valid("param").node, update);
      return context.json({ ...(await viewNode(store, name)), warnings }, 200);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/v1/nodes/{node}",
      operationId: "removeNode",
      summary: "Remove a node",
      request: {
        params: NodePath,
        query: z.object({ force: Flag.optional().describe("Even if it has tasks or data.") }),
      },
      responses: { 204: { description: "It is removed, or is `removing` until its tasks have stopped." }, ...problems },
    },
    async (context) => {
      await removeNode(store, context.req.valid("param").node, { force: context.req.valid("query").force ?? false });
      return context.body(null, 204);
    },
  );

  addReadRoute(routing, {
    path: "/v1/network",
    operationId: "getNetwork",
    summary: "Say whether networks span the nodes",
    answer: json(Network, "Node by node."),
    watch: true,
    read: () => viewNetwork(store),
  });

  app.openapi(
    {
      method: "post",
      path: "/v1/network/enable",
      operationId: "enableNetwork",
      summary: "Join the engines, so that networks span the nodes",
      responses: { 202: json(Network, "The workers were asked to."), ...problems },
    },
    async (context) => {
      await enableNetwork(store);
      return context.json(await viewNetwork(store), 202);
    },
  );
}
