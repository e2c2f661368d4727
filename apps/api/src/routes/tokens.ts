import type * as model from "@baton/core";
import { RefusedError, TokenName } from "@baton/core";
import { createToken, revokeToken, tokens } from "@baton/store";
import { z } from "zod";
import { BUILT_IN_NAME } from "../http/auth.ts";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { Identity, NewToken, Token, TokenRequest } from "../schemas/tokens.ts";
import { byName, timeOf } from "../views/basics.ts";

/** Parsing drops the hash. */
const viewToken = (token: model.Token): Token => ({
  ...Identity.parse(token),
  createdAt: timeOf(token.createdAt),
  expiresAt: timeOf(token.expiresAt),
});

export function addTokenRoutes(routing: Routing): void {
  const { store } = routing;
  addRoute(routing, {
    path: "/v1/whoami",
    operationId: "getIdentity",
    summary: "Say what the request's token may do",
    answer: json(Identity, "The token's name and role."),
    handle: (_input, context) => Identity.parse(context.get("caller")),
  });

  addRoute(routing, {
    path: "/v1/tokens",
    operationId: "listTokens",
    summary: "List the tokens, without their text",
    answer: json(z.array(Token), "By name."),
    handle: async () => (await store.documents.list(tokens)).toSorted(byName).map(viewToken),
  });

  addRoute(routing, {
    method: "post",
    path: "/v1/tokens",
    operationId: "createToken",
    summary: "Make a token",
    body: TokenRequest,
    status: 201,
    answer: json(NewToken, "Only its hash is stored."),
    handle: async ({ body: { expiresInSeconds, ...request } }) => {
      if (request.name === BUILT_IN_NAME) throw new RefusedError("built-in-token", { name: request.name });
      const expiresAt = expiresInSeconds && store.now() + expiresInSeconds * 1000;
      const { token, secret } = await createToken(store, { ...request, expiresAt });
      return { ...viewToken(token), token: secret };
    },
  });

  addRoute(routing, {
    method: "delete",
    path: "/v1/tokens/{token}",
    operationId: "revokeToken",
    summary: "Revoke a token",
    params: z.object({ token: TokenName }),
    status: 204,
    answer: { description: "It no longer works." },
    handle: ({ token }) => {
      if (token === BUILT_IN_NAME) throw new RefusedError("built-in-token", { name: token, isRevoking: true });
      return revokeToken(store, token);
    },
  });
}
