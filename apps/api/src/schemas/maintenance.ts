import { z } from "zod";
import { named } from "./basics.ts";

export const MaintenanceRequest = z.strictObject({ enabled: z.boolean() }).meta({ id: "MaintenanceRequest" });
export type MaintenanceRequest = z.input<typeof MaintenanceRequest>;

export const Maintenance = named("Maintenance", {
  enabled: z.boolean(),
  services: z.array(z.string()).describe("The services with a port or a route that it concerns."),
  unconfirmed: z.string().optional().describe("Why it is not yet known to be in force on every edge."),
});
export type Maintenance = z.infer<typeof Maintenance>;
