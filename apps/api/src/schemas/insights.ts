import { z } from "zod";
import { Count, named, Time } from "./basics.ts";

const Figures = z.object({
  requests: Count,
  statuses: z.object({ "1xx": Count, "2xx": Count, "3xx": Count, "4xx": Count, "5xx": Count }),
  errors: Count.describe("Each 5xx, and each other answer that the task broke off."),
  latencyMs: z
    .object({ p50: z.number(), p95: z.number(), p99: z.number() })
    .optional()
    .describe("Until the answer began, time held included. Estimated from a histogram."),
});

export const Traffic = named("Traffic", {
  service: z.string(),
  now: Time.describe("On the clock that all of Baton's times go by."),
  stepSeconds: z.number(),
  steps: z.array(Figures.extend({ at: Time.describe("When the step began.") })).describe("The oldest first."),
  total: Figures.describe("Over all the steps."),
  replicas: z
    .array(z.object({ at: Time, ready: Count, wanted: Count }))
    .describe("Each change, beginning with the last one before the first step."),
});
export type Traffic = z.infer<typeof Traffic>;

const Rated = Figures.extend({ perSecond: z.number() });
const unseen = "Unset for services of stacks that the token may not see, whose calls are summed.";

export const CallLink = named("CallLink", {
  caller: z.string().optional().describe(unseen),
  callee: z.string().optional().describe(unseen),
  ...Rated.shape,
  requests: Count.describe("A connection that is not HTTP counts once: as a 1xx, or as a 5xx if no task took it."),
});
export type CallLink = z.infer<typeof CallLink>;

const reachability = {
  vip: z.boolean().describe("Whether its names resolve to a virtual IP. If not, it is called directly."),
  measured: z.boolean().describe("Whether calls to it pass an edge. Only those are counted."),
  outside: Rated.optional().describe("The HTTP requests to its ports and routes. Unset if the edge serves none."),
};
const window = {
  seconds: z.number().describe("How long a time the figures cover."),
  links: z.array(CallLink).describe("By caller and callee. A pair that only kept a connection open has no requests."),
};

export const StackCalls = named("StackCalls", {
  stack: z.string(),
  services: z.array(z.object({ name: z.string(), ...reachability })),
  ...window,
});
export type StackCalls = z.infer<typeof StackCalls>;

export const ServiceCalls = named("ServiceCalls", { ...reachability, ...window });
export type ServiceCalls = z.infer<typeof ServiceCalls>;

export const Differences = named("Differences", {
  release: z.int(),
  from: z.int().optional().describe("The release that it replaced, or the one asked for. Unset if none is kept."),
  recorded: z
    .boolean()
    .describe("Whether this is what it set out to change in what ran. If not, its settings are compared with `from`."),
  services: z.array(
    z.object({
      name: z.string(),
      change: z.enum(["added", "changed", "restarted", "removed"]),
      details: z.array(z.string()).describe("They name variables and files, and never show what those hold."),
    }),
  ),
});
export type Differences = z.infer<typeof Differences>;
