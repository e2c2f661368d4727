import { describeReason, type Reason, type ServiceStatus } from "@baton/core";
import type { Service } from "../schemas/resources.ts";

export type Reasons = Pick<Service, "reasons" | "reasonDetails">;

export const storedReasons = (status: ServiceStatus | undefined): Reason[] =>
  status?.causes ?? status?.reasons.map((text) => ({ code: "other", text })) ?? [];

/** `later` are reasons to append, which are worded already. */
export const viewReasons = (reasons: Reason[], later?: Reasons): Reasons => ({
  reasons: [...reasons.map(describeReason), ...(later?.reasons ?? [])],
  reasonDetails: [
    ...reasons.map((one) => ({ code: one.code, task: one.task, node: "node" in one ? one.node : undefined })),
    ...(later?.reasonDetails ?? []),
  ],
});
