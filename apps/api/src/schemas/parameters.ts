import { NodeName, ShortName, StackName } from "@baton/core";
import { z } from "zod";

const MAX_WAIT_SECONDS = 60;

export const ServiceName = z
  .string()
  .regex(/^[a-zA-Z0-9][\w.-]{0,163}$/, "expected a service's full name, such as shop_web");

export const StackPath = z.object({ stack: StackName });
export const ReleaseNumber = z.coerce.number().int().positive();
export const ReleasePath = StackPath.extend({ release: ReleaseNumber });
export const ServicePath = z.object({ service: ServiceName });
export const NodePath = z.object({ node: NodeName });
export const SecretPath = z.object({ secret: ShortName });

export const Flag = z.enum(["true", "false"]).transform((text) => text === "true");
export const Seconds = z.coerce.number().min(0).max(MAX_WAIT_SECONDS);

export const WatchQuery = z.object({
  wait: Seconds.default(0).describe("With `If-None-Match`: wait up to this many seconds for the answer to change."),
});

export const Cursor = z
  .string()
  .regex(/^\d{1,15}(-\d{1,15})?$/, "expected a cursor from an earlier answer, or milliseconds since 1970");

export const TaskChoice = z
  .string()
  .regex(/^[\w.-]{1,128}$/, "expected a slot or a task's id")
  .describe("A slot, or a task's id.");
