import { z } from "zod";

export const Restoration = z
  .object({
    createdAt: z.iso.datetime().describe("When the backup was made."),
    stacks: z.array(z.string()).describe("Each is `restoring` until it has been compared with what runs."),
    warnings: z.array(z.string()),
  })
  .meta({ id: "Restoration" });
export type Restoration = z.infer<typeof Restoration>;

export const Finding = z
  .object({
    subject: z.string(),
    level: z.enum(["ok", "warning", "problem"]),
    message: z.string(),
    fix: z.string().optional(),
  })
  .meta({ id: "Finding" });
export type Finding = z.infer<typeof Finding>;

export const Checkup = z
  .object({
    version: z.string(),
    time: z.iso.datetime().describe("On the API's own clock."),
    findings: z.array(Finding),
  })
  .meta({ id: "Checkup" });
export type Checkup = z.infer<typeof Checkup>;
