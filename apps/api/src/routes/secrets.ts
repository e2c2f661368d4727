import { putSecret, removeSecret, renewLogins } from "@baton/store";
import { z } from "zod";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { SecretPath, StackPath } from "../schemas/parameters.ts";
import { LoginRequest, SecretRequest } from "../schemas/requests.ts";
import { Secret } from "../schemas/resources.ts";
import { listSecrets } from "../views/secrets.ts";

export function addSecretRoutes(routing: Routing): void {
  const { store } = routing;
  addRoute(routing, {
    path: "/v1/secrets",
    operationId: "listSecrets",
    summary: "List the secrets, without their values",
    answer: json(z.array(Secret), "By name."),
    handle: () => listSecrets(store),
  });

  addRoute(routing, {
    method: "put",
    path: "/v1/secrets/{secret}",
    operationId: "putSecret",
    summary: "Store a secret",
    params: SecretPath,
    body: SecretRequest,
    status: 204,
    answer: { description: "It is stored, encrypted." },
    handle: ({ secret, body: { data, replace } }) => putSecret(store, secret, Buffer.from(data, "base64"), { replace }),
  });

  addRoute(routing, {
    method: "delete",
    path: "/v1/secrets/{secret}",
    operationId: "removeSecret",
    summary: "Remove a secret",
    params: SecretPath,
    status: 204,
    answer: { description: "It is removed. Releases keep their own copy." },
    handle: ({ secret }) => removeSecret(store, secret),
  });

  addRoute(routing, {
    method: "patch",
    path: "/v1/stacks/{stack}/credentials",
    operationId: "renewLogins",
    summary: "Renew a stack's registry logins, without a release",
    params: StackPath,
    body: LoginRequest,
    status: 204,
    answer: { description: "They are stored, encrypted. Logins for other registries stay." },
    handle: ({ stack, body }) => renewLogins(store, stack, body.credentials),
  });
}
