import { gapCauses } from "@baton/core";
import { z } from "zod";

const at = z.iso.datetime();

export const LogEntry = z
  .discriminatedUnion("kind", [
    z.object({
      kind: z.literal("line"),
      at: at.describe("On the node's clock. Where only a task's last lines were kept, all bear the time of its end."),
      service: z.string(),
      slot: z.string(),
      task: z.string(),
      node: z.string(),
      stream: z.enum(["stdout", "stderr"]).optional().describe("Unknown for those lines."),
      text: z.string(),
    }),
    z
      .object({
        kind: z.literal("gap"),
        at,
        cause: z.enum(gapCauses),
        service: z.string().optional().describe("Unset if it concerns all tasks on the node."),
        node: z.string(),
        text: z.string(),
      })
      .describe("Lines are missing."),
  ])
  .meta({ id: "LogEntry" });
export type LogEntry = z.infer<typeof LogEntry>;

const Extent = z.int().min(1).max(65_535);
export const TerminalSize = z.strictObject({ rows: Extent, columns: Extent });

/** The first message on an exec's WebSocket. */
export const ExecStart = z.strictObject({
  command: z.array(z.string()).min(1),
  stdin: z.boolean().default(false),
  terminal: TerminalSize.optional(),
  user: z.string().optional(),
  workingDir: z.string().optional(),
  environment: z.record(z.string(), z.string()).default({}),
});
export type ExecStart = z.input<typeof ExecStart>;

/** Any later text message. */
export const ExecControl = z.union([
  z.strictObject({ resize: TerminalSize }),
  z.strictObject({ end: z.literal(true) }),
]);
export type ExecControl = z.infer<typeof ExecControl>;

/** The server's last message. */
export type ExecResult = { exitCode: number } | { error: string };
