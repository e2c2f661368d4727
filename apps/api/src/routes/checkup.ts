import { VERSION } from "@baton/store";
import { json, problems, type Routing } from "../http/routing.ts";
import { Checkup } from "../schemas/operations.ts";
import { timeOf } from "../views/basics.ts";
import { checkUp } from "../views/checkup.ts";

export function addCheckupRoutes({ app, store }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/checkup",
      operationId: "getCheckup",
      summary: "Check Redis, the nodes, ports, clocks and versions",
      responses: { 200: json(Checkup, "Each finding that is not `ok` has its fix."), ...problems },
    },
    async (context) => {
      const findings = await checkUp(store);
      return context.json({ version: VERSION, time: timeOf(Date.now()), findings }, 200);
    },
  );
}
