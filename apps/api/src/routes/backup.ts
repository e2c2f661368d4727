import { makeBackup, openBackup, restoreBackup } from "@baton/store";
import { z } from "zod";
import { json, problems, type Routing } from "../http/routing.ts";
import { Restoration } from "../schemas/operations.ts";
import { Flag } from "../schemas/parameters.ts";
import { timeOf } from "../views/basics.ts";

const content = { "application/gzip": { schema: { type: "string", format: "binary" } } } as const;

export function addBackupRoutes({ app, store, log }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/backup",
      operationId: "getBackup",
      summary: "Make a backup",
      responses: { 200: { description: "It holds environment values, and secrets encrypted.", content }, ...problems },
    },
    async (context) => {
      const bytes = new Uint8Array(await makeBackup(store));
      log.info({ token: context.get("caller").name }, "backup");
      return context.body(bytes, 200, { "content-type": "application/gzip" }) as never;
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/restore",
      operationId: "restore",
      summary: "Restore a backup into a Redis that has no stack",
      request: {
        query: z.object({ withoutSecrets: Flag.default(false).describe("Leave out what this key cannot decrypt.") }),
        body: { required: true, content },
      },
      responses: { 202: json(Restoration, "It is stored."), ...problems },
    },
    async (context) => {
      const backup = await openBackup(new Uint8Array(await context.req.arrayBuffer()));
      const restored = await restoreBackup(store, backup, context.req.valid("query"));
      return context.json({ createdAt: timeOf(backup.createdAt), ...restored }, 202);
    },
  );
}
