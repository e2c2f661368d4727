// Handlers that start an exchange for each request, on a service's own port and on the shared HTTP ports.
import type { Context } from "../context.ts";
import type { Answer, Problem } from "../http/answers.ts";
import { type Destination, Exchange } from "../http/exchange.ts";
import { addForwarding, assignRequestId, decrementMaxForwards } from "../http/forwarding.ts";
import type { Client, Fields, Handler, Request } from "../http/message.ts";
import { Pipeline } from "../middlewares/pipeline.ts";
import type { BypassDetector } from "./bypass-detector.ts";
import { hostName, isPlain, normalPath } from "./paths.ts";
import type { Route } from "./route.ts";
import type { Router } from "./router.ts";

const CHALLENGE_PATH = "/.well-known/acme-challenge/";

export interface Routing {
  readonly router: Router<Route>;
  readonly bypassDetector: BypassDetector;
  /** Returns undefined if the host does not use `tls: auto`. */
  challengeAnswer(host: string, token: string): Promise<string | undefined> | undefined;
}

export interface PortDestination extends Destination {
  /** What every request gets while the service is in maintenance. */
  maintenance?: Answer | undefined;
}

function begin(
  context: Context,
  client: Client,
  request: Request,
  chunks: Buffer[],
  trailers: Fields | undefined,
): Exchange {
  assignRequestId(request);
  addForwarding(request, client.peer);
  const exchange = new Exchange(context, client, request);
  exchange.onRequestBody(chunks, trailers);
  if (!decrementMaxForwards(request))
    exchange.answer({ status: request.method === "OPTIONS" ? 200 : 501, text: "", fields: [] });
  return exchange;
}

export const portHandler =
  (context: Context, destination: PortDestination): Handler =>
  (client, request, chunks, trailers) => {
    const exchange = begin(context, client, request, chunks, trailers);
    if (destination.maintenance) exchange.answer(destination.maintenance, "maintenance");
    else exchange.forward(destination);
    return exchange;
  };

function match({ router, bypassDetector }: Routing, name: string, normal: string): Route | Problem {
  const route = router.find(name, normal);
  if (!route) return "no-route";
  return bypassDetector.isBypass(route, name, normal) ? "bad-path" : route;
}

/** Whether a path and its normal form are routed alike. Such a path is left as it came, since signed URLs depend on it. */
const readsAlike = ({ router }: Routing, name: string, path: string, normal: string): boolean =>
  router.find(name, path) === router.find(name, normal) && normal.split("/").length === path.split("/").length;

export function routeHandler(context: Context, routing: Routing): Handler {
  return (client, request, chunks, trailers) => {
    const { url } = request;
    const name = hostName(request.host);
    const query = url.indexOf("?");
    const path = query >= 0 ? url.slice(0, query) : url === "*" ? "/" : url;
    const normal = isPlain(path) ? path : normalPath(path);
    const found = match(routing, name, normal);
    const stages = typeof found === "object" ? found.stages : undefined;
    const pipeline = stages && new Pipeline(client, request, chunks, stages);
    const exchange = begin(context, pipeline ?? client, request, chunks, trailers);
    if (pipeline) pipeline.exchange = exchange;
    if (normal !== path && !readsAlike(routing, name, path, normal)) request.url = normal + url.slice(path.length);

    const serve = (): void =>
      typeof found === "object" ? found.serve(exchange, request, client.peer, pipeline) : exchange.onRefused(found);
    const isChallenge = path.startsWith(CHALLENGE_PATH);
    const challenge = isChallenge ? routing.challengeAnswer(name, path.slice(CHALLENGE_PATH.length)) : undefined;
    if (!challenge) serve();
    else
      void challenge.then((text) =>
        text === undefined ? serve() : exchange.answer({ status: 200, text, fields: [] }),
      );
    return pipeline ?? exchange;
  };
}
