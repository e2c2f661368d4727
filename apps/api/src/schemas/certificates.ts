import { z } from "zod";
import { Count, named, Time } from "./basics.ts";

export const Certificate = named("Certificate", {
  host: z.string().describe("`*` for a route with no host."),
  stack: z.string(),
  service: z.string(),
  source: z.enum(["auto", "own"]).describe("`own` is one that the Compose file gives."),
  expiresAt: Time.optional().describe("Unset until there is a certificate."),
  renewAt: Time.optional(),
  failure: z
    .object({ count: Count, message: z.string(), retryAt: Time })
    .optional()
    .describe("Set from a failed order until one succeeds."),
});
export type Certificate = z.infer<typeof Certificate>;
