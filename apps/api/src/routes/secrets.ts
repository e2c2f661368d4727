import { putSecret, removeSecret, renewLogins, secrets } from "@baton/store";
import { z } from "zod";
import { addReadRoute, body, json, problems, type Routing } from "../http/routing.ts";
import { SecretPath, StackPath } from "../schemas/parameters.ts";
import { LoginRequest, SecretRequest } from "../schemas/requests.ts";
import { Secret } from "../schemas/resources.ts";
import { byName, timeOf } from "../views/basics.ts";

export function addSecretRoutes(routing: Routing): void {
  const { app, store } = routing;
  addReadRoute(routing, {
    path: "/v1/secrets",
    operationId: "listSecrets",
    summary: "List the secrets, without their values",
    answer: json(z.array(Secret), "By name."),
    read: async () => {
      const all = (await store.documents.list(secrets)).toSorted(byName);
      return all.map(({ name, createdAt }) => ({ name, createdAt: timeOf(createdAt) }));
    },
  });

  app.openapi(
    {
      method: "put",
      path: "/v1/secrets/{secret}",
      operationId: "putSecret",
      summary: "Store a secret",
      request: { params: SecretPath, body: body(SecretRequest) },
      responses: { 204: { description: "It is stored, encrypted." }, ...problems },
    },
    async (context) => {
      const { data, replace } = context.req.valid("json");
      await putSecret(store, context.req.valid("param").secret, Buffer.from(data, "base64"), { replace });
      return context.body(null, 204);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/v1/secrets/{secret}",
      operationId: "removeSecret",
      summary: "Remove a secret",
      request: { params: SecretPath },
      responses: { 204: { description: "It is removed. Releases keep their own copy." }, ...problems },
    },
    async (context) => {
      await removeSecret(store, context.req.valid("param").secret);
      return context.body(null, 204);
    },
  );

  app.openapi(
    {
      method: "patch",
      path: "/v1/stacks/{stack}/credentials",
      operationId: "renewLogins",
      summary: "Renew a stack's registry logins, without a release",
      request: { params: StackPath, body: body(LoginRequest) },
      responses: { 204: { description: "They are stored, encrypted. Logins for other registries stay." }, ...problems },
    },
    async (context) => {
      await renewLogins(store, context.req.valid("param").stack, context.req.valid("json").credentials);
      return context.body(null, 204);
    },
  );
}
