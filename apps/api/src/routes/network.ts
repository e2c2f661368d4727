import { enableNetwork } from "@baton/store";
import { json, problems, type Routing, unmodified } from "../http/routing.ts";
import { WatchQuery } from "../schemas/parameters.ts";
import { Network } from "../schemas/resources.ts";
import { viewNetwork } from "../views/nodes.ts";

export function addNetworkRoutes({ app, store, watcher }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/network",
      operationId: "getNetwork",
      summary: "Say whether networks span the nodes",
      request: { query: WatchQuery },
      responses: { 200: json(Network, "Node by node."), ...unmodified, ...problems },
    },
    async (context) =>
      context.json(await watcher.fresh(context, context.req.valid("query").wait, () => viewNetwork(store)), 200),
  );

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
