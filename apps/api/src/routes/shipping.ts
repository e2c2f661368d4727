import { converse } from "../http/conversation.ts";
import { addRoute, json, problems, type Routing } from "../http/routing.ts";
import { streamLifetime } from "../http/streaming.ts";
import { acceptWebSocket } from "../http/web-sockets.ts";
import { StackPath } from "../schemas/parameters.ts";
import { Destination, DestinationRequest, type ShipmentMessage, ShipmentOffer } from "../schemas/shipping.ts";
import { ship } from "../shipping/shipment.ts";
import { viewDestination } from "../views/destination.ts";

export function addShippingRoutes(routing: Routing): void {
  const { app, store, log } = routing;

  addRoute(routing, {
    method: "post",
    path: "/v1/stacks/{stack}/destination",
    operationId: "describeDestination",
    summary: "Say what a client must know to build and ship for a stack",
    params: StackPath,
    body: DestinationRequest,
    answer: json(Destination, "The nodes' platforms, and what the stack has from its project."),
    handle: ({ stack, body }) => viewDestination(store, stack, body.placements),
  });

  app.openapi(
    {
      method: "get",
      path: "/v1/stacks/{stack}/shipment",
      operationId: "ship",
      summary: "Ship an image, or a project's file or folder, to the nodes",
      request: { params: StackPath },
      responses: { 101: { description: "A WebSocket, whose messages the manual describes." }, ...problems },
    },
    (context) => {
      const { stack } = context.req.valid("param");
      const { name: token, role } = context.get("caller");
      return acceptWebSocket(context, (socket) => {
        log.info({ token, stack }, "shipment");
        void converse<ShipmentMessage>(socket, streamLifetime(routing, context), log, async (client) => {
          const offer = ShipmentOffer.parse(await client.nextJson());
          return { done: await ship({ store, stack, isAdmin: role === "admin", client, offer }) };
        });
      }) as never;
    },
  );
}
