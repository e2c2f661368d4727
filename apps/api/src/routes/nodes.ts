import { addNode, removeNode, updateNode } from "@baton/store";
import { z } from "zod";
import { body, json, problems, type Routing, unmodified } from "../http/routing.ts";
import { checkAddress, checkNewNode } from "../node-check.ts";
import { Flag, NodePath, WatchQuery } from "../schemas/parameters.ts";
import { AddNodeRequest, UpdateNodeRequest } from "../schemas/requests.ts";
import { Node, SavedNode } from "../schemas/resources.ts";
import { listNodes, viewNode } from "../views/nodes.ts";

export function addNodeRoutes({ app, store, watcher }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/nodes",
      operationId: "listNodes",
      summary: "List the nodes",
      request: { query: WatchQuery },
      responses: { 200: json(z.array(Node), "By name."), ...unmodified, ...problems },
    },
    async (context) =>
      context.json(await watcher.fresh(context, context.req.valid("query").wait, () => listNodes(store)), 200),
  );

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

  app.openapi(
    {
      method: "get",
      path: "/v1/nodes/{node}",
      operationId: "getNode",
      summary: "Show a node",
      request: { params: NodePath },
      responses: { 200: json(Node, "The node."), ...problems },
    },
    async (context) => context.json(await viewNode(store, context.req.valid("param").node), 200),
  );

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
}
