import { z } from "zod";
import { named, Time } from "./basics.ts";

export const Restoration = named("Restoration", {
  createdAt: Time.describe("When the backup was made."),
  stacks: z.array(z.string()).describe("Each is `restoring` until it has been compared with what runs."),
  warnings: z.array(z.string()),
});
export type Restoration = z.infer<typeof Restoration>;

export const Finding = named("Finding", {
  subject: z.string(),
  level: z.enum(["ok", "warning", "problem"]),
  message: z.string(),
  fix: z.string().optional(),
});
export type Finding = z.infer<typeof Finding>;

export const Checkup = named("Checkup", {
  version: z.string(),
  time: Time.describe("On the API's own clock."),
  findings: z.array(Finding),
});
export type Checkup = z.infer<typeof Checkup>;
