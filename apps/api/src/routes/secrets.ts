import { putSecret, removeSecret, secrets } from "@baton/store";
import { z } from "zod";
import { body, json, problems, type Routing } from "../http/routing.ts";
import { SecretPath } from "../schemas/parameters.ts";
import { SecretRequest } from "../schemas/requests.ts";
import { Secret } from "../schemas/resources.ts";
import { byName, timeOf } from "../views/basics.ts";

export function addSecretRoutes({ app, store }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/secrets",
      operationId: "listSecrets",
      summary: "List the secrets, without their values",
      responses: { 200: json(z.array(Secret), "By name."), ...problems },
    },
    async (context) => {
      const all = (await store.documents.list(secrets)).toSorted(byName);
      const listed = all.map(({ name, createdAt }) => ({ name, createdAt: timeOf(createdAt) }));
      return context.json(listed, 200);
    },
  );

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
}
