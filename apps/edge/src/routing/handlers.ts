// Handlers that start an exchange for each request, on a service's own port and on the shared HTTP ports.
import type { Context } from "../context.ts";
import type { Problem } from "../http/answers.ts";
import { type Destination, Exchange } from "../http/exchange.ts";
import { addForwarding, assignRequestId, decrementMaxForwards } from "../http/forwarding.ts";
import type { Handler, Peer, Request } from "../http/message.ts";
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

function handler(context: Context, dispatch: (exchange: Exchange, request: Request, peer: Peer) => void): Handler {
  return (client, request, chunks, trailers) => {
    assignRequestId(request);
    addForwarding(request, client.peer);
    const exchange = new Exchange(context, client, request);
    exchange.onRequestBody(chunks, trailers);
    if (decrementMaxForwards(request)) dispatch(exchange, request, client.peer);
    else exchange.answer({ status: request.method === "OPTIONS" ? 200 : 501, text: "", fields: [] });
    return exchange;
  };
}

export const portHandler = (context: Context, destination: Destination): Handler =>
  handler(context, (exchange) => exchange.forward(destination));

/** Rewrites the request's path to the normalized one if the two could be routed differently. */
function match({ router, bypassDetector }: Routing, name: string, path: string, request: Request): Route | Problem {
  const normal = isPlain(path) ? path : normalPath(path);
  const route = router.find(name, normal);
  if (!route) return "no-route";
  if (bypassDetector.isBypass(route, name, normal)) return "bad-path";
  if (normal === path) return route;
  // Other escapes are left as they came, since signed URLs depend on them.
  const readsAlike = router.find(name, path) === route && normal.split("/").length === path.split("/").length;
  if (!readsAlike) request.url = normal + request.url.slice(path.length);
  return route;
}

export function routeHandler(context: Context, routing: Routing): Handler {
  const route = (exchange: Exchange, request: Request, peer: Peer, name: string, path: string): void => {
    const found = match(routing, name, path, request);
    if (typeof found === "object") found.serve(exchange, request, peer);
    else exchange.onRefused(found);
  };
  return handler(context, (exchange, request, peer) => {
    const { url } = request;
    const name = hostName(request.host);
    const query = url.indexOf("?");
    const path = query >= 0 ? url.slice(0, query) : url === "*" ? "/" : url;
    const isChallenge = path.startsWith(CHALLENGE_PATH);
    const challenge = isChallenge ? routing.challengeAnswer(name, path.slice(CHALLENGE_PATH.length)) : undefined;
    if (!challenge) return route(exchange, request, peer, name, path);
    void challenge.then((text) =>
      text === undefined
        ? route(exchange, request, peer, name, path)
        : exchange.answer({ status: 200, text, fields: [] }),
    );
  });
}
