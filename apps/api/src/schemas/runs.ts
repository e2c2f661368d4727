import { Port, runOutcomes } from "@baton/core";
import { z } from "zod";
import { Count, named, Time } from "./basics.ts";
import { TerminalSize } from "./streams.ts";

const MAX_COMMAND_LENGTH = 100_000;

const Words = z
  .array(z.string().refine((word) => !word.includes("\0"), "expected no NUL character"))
  .refine((words) => words.join(" ").length <= MAX_COMMAND_LENGTH, `expected up to ${MAX_COMMAND_LENGTH} characters`);

export const RunRequest = z
  .strictObject({
    command: Words.min(1).optional().describe("Unset is the service's own."),
    entrypoint: Words.optional().describe("An empty list drops the image's."),
    environment: z
      .record(z.string().regex(/^[^=\0]+$/, "expected a name with no ="), z.string())
      .optional()
      .describe("On top of the service's."),
    user: z.string().max(256).optional(),
    workingDir: z.string().max(4096).optional(),
    attach: z
      .strictObject({ stdin: z.boolean().default(false), terminal: TerminalSize.optional() })
      .optional()
      .describe("The run then starts once you have attached, and is cancelled if you go away."),
  })
  .meta({ id: "RunRequest" });
export type RunRequest = z.input<typeof RunRequest>;

export const RunId = z.string().regex(/^[\da-f]{1,12}$/, "expected a run's id, as `baton runs` lists it");

export const Run = named("Run", {
  id: z.string().optional().describe("Its task's id. A time that was skipped or missed has none."),
  service: z.string(),
  state: z.enum(["starting", "running", ...runOutcomes]),
  message: z.string().describe("Where it stands or how it ended, in a phrase."),
  scheduledFor: Time.optional().describe("Unset if someone asked for it."),
  token: z.string().optional().describe("The name of the token that asked for it."),
  hasOwnCommand: z.boolean().describe("Whether it was given another command than the service's."),
  release: z.int().optional(),
  node: z.string().optional(),
  startedAt: Time.optional(),
  endedAt: Time.optional(),
  durationMs: Count.optional(),
  exitCode: z.int().optional(),
  lastLogs: z.array(z.string()).optional(),
});
export type Run = z.infer<typeof Run>;

export const Schedule = named("Schedule", {
  cron: z.string(),
  timezone: z.string(),
  nextRunAt: Time.optional().describe("Unset while the service is stopped, on hold or scaled to 0."),
  lastRun: Run.optional().describe("The last of the service's own command that succeeded, failed or was missed."),
});
export type Schedule = z.infer<typeof Schedule>;

/** The first message on a forwarded connection's WebSocket. */
export const ForwardStart = z.strictObject({ port: Port });
