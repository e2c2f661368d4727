import { renewLogins } from "@baton/store";
import { body, problems, type Routing } from "../http/routing.ts";
import { StackPath } from "../schemas/parameters.ts";
import { LoginRequest } from "../schemas/requests.ts";

export function addLoginRoutes({ app, store }: Routing): void {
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
