import { z } from "zod";
import { Count, named, Time } from "./basics.ts";

const Usage = z.object({
  cores: z.number().describe("CPU in use, as the mean over about a second."),
  memoryBytes: Count.describe("Without the file cache that the kernel can take back."),
});

export const TaskStats = named("TaskStats", {
  id: z.string(),
  stack: z.string(),
  service: z.string(),
  slot: z.string(),
  node: z.string(),
  usage: Usage.optional().describe("Unset if its node did not answer, or it has just stopped."),
  limits: Usage.partial(),
});
export type TaskStats = z.infer<typeof TaskStats>;

export const NodeStats = named("NodeStats", {
  name: z.string(),
  usage: Usage.optional().describe("Summed over all its containers, also those that are not Baton's."),
  capacity: Usage,
  disk: z
    .object({ totalBytes: z.number(), freeBytes: z.number(), low: z.boolean(), measuredAt: Time })
    .optional()
    .describe("The disk of Docker's data folder, as last measured."),
});
export type NodeStats = z.infer<typeof NodeStats>;

export const Stats = named("Stats", {
  tasks: z.array(TaskStats).describe("Those whose container runs, by service and slot."),
  nodes: z.array(NodeStats).describe("Empty for one stack or service, and for a token that is for some stacks only."),
  warnings: z.array(z.string()).describe("The nodes that gave no figures, and why."),
});
export type Stats = z.infer<typeof Stats>;
