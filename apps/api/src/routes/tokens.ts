import type * as model from "@baton/core";
import { RefusedError, TokenName } from "@baton/core";
import { createToken, revokeToken, tokens } from "@baton/store";
import { z } from "zod";
import { BUILT_IN_NAME } from "../http/auth.ts";
import { addReadRoute, body, json, problems, type Routing } from "../http/routing.ts";
import { Identity, NewToken, Token, TokenRequest } from "../schemas/tokens.ts";
import { byName, timeOf } from "../views/basics.ts";

/** Parsing drops the hash. */
const viewToken = (token: model.Token): Token => ({
  ...Identity.parse(token),
  createdAt: timeOf(token.createdAt),
  expiresAt: timeOf(token.expiresAt),
});

export function addTokenRoutes(routing: Routing): void {
  const { app, store } = routing;
  addReadRoute(routing, {
    path: "/v1/whoami",
    operationId: "getIdentity",
    summary: "Say what the request's token may do",
    answer: json(Identity, "The token's name and role."),
    read: (_input, context) => Identity.parse(context.get("caller")),
  });

  addReadRoute(routing, {
    path: "/v1/tokens",
    operationId: "listTokens",
    summary: "List the tokens, without their text",
    answer: json(z.array(Token), "By name."),
    read: async () => (await store.documents.list(tokens)).toSorted(byName).map(viewToken),
  });

  app.openapi(
    {
      method: "post",
      path: "/v1/tokens",
      operationId: "createToken",
      summary: "Make a token",
      request: { body: body(TokenRequest) },
      responses: { 201: json(NewToken, "Only its hash is stored."), ...problems },
    },
    async (context) => {
      const { expiresInSeconds, ...request } = context.req.valid("json");
      if (request.name === BUILT_IN_NAME) throw new RefusedError("built-in-token", { name: request.name });
      const expiresAt = expiresInSeconds && store.now() + expiresInSeconds * 1000;
      const { token, secret } = await createToken(store, { ...request, expiresAt });
      return context.json({ ...viewToken(token), token: secret }, 201);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/v1/tokens/{token}",
      operationId: "revokeToken",
      summary: "Revoke a token",
      request: { params: z.object({ token: TokenName }) },
      responses: { 204: { description: "It no longer works." }, ...problems },
    },
    async (context) => {
      const { token } = context.req.valid("param");
      if (token === BUILT_IN_NAME) throw new RefusedError("built-in-token", { name: token, isRevoking: true });
      await revokeToken(store, token);
      return context.body(null, 204);
    },
  );
}
