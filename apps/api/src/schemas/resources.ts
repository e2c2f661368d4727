// What the API answers with. No field may carry an environment value, a command, a secret or a credential.
import { NodeSummary, releaseStates, taskStates } from "@baton/core";
import { z } from "zod";
import { Count, named, Time } from "./basics.ts";
import { Differences, ServiceCalls } from "./insights.ts";
import { Expectation } from "./requests.ts";
import { Run, Schedule } from "./runs.ts";

const refusalDetails = z
  .object({
    code: z.string(),
    name: z.string().optional().describe("The name that was not found."),
    images: z.array(z.string()).optional().describe("The images that a client could ship."),
  })
  .optional()
  .describe("Exactly why the request was refused, as a stable code.");

export const Problem = z
  .object({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    detail: z.string(),
    code: z.string().describe("A fixed word for programs to go by."),
    refusalDetails,
    errors: z.array(z.object({ pointer: z.string(), detail: z.string() })).optional(),
  })
  .meta({ id: "Problem", description: "An RFC 9457 problem." });
export type Problem = z.infer<typeof Problem>;

export const Health = z
  .object({
    level: z.enum(["ok", "idle", "busy", "warning", "unknown", "problem"]).describe("From the best to the worst."),
    label: z.string().describe("A word for people: the state, or one that says more, such as `crash-loop`."),
    reason: z.string().optional().describe("What is wrong, and where there is one, the way out."),
  })
  .meta({ id: "Health", description: "How it is doing now, all things considered. Show this, and alert on it." });
export type Health = z.infer<typeof Health>;

export const Task = named("Task", {
  id: z.string(),
  name: z.string().describe("The container's name."),
  stack: z.string(),
  service: z.string(),
  slot: z.string().describe("A number, `canary-1` and so on, `run`, or in global mode the node's name."),
  node: z.string(),
  release: z.int(),
  image: z.string(),
  state: z.enum(taskStates),
  desired: z.enum(["prepared", "running", "stopped"]),
  message: z.string().describe("Where it stands, in a phrase."),
  stale: z.boolean().optional().describe("Set if Baton is not watching its container, so `state` may be out of date."),
  restarts: Count.describe("How often its slot was restarted, since its version was rolled out."),
  failed: z.boolean().describe("Whether it ended by itself, other than by completing."),
  ending: z
    .enum(["exited", "unhealthy", "failed", "interrupted"])
    .optional()
    .describe("How it ended, if by itself. `interrupted` is the engine's or the host's doing."),
  containerId: z.string().optional(),
  exitCode: z.int().optional(),
  probeOutput: z.string().optional().describe("What its last failed readiness probe printed."),
  lastLogs: z.array(z.string()).optional(),
  createdAt: Time,
  startedAt: Time.optional(),
  readyAt: Time.optional(),
  drainingAt: Time.optional(),
  signalledAt: Time.optional(),
  endedAt: Time.optional(),
});
export type Task = z.infer<typeof Task>;

const reasons = {
  reasons: z.array(z.string()).describe("What it waits for, or what is wrong."),
  reasonDetails: z
    .array(z.object({ code: z.string(), task: z.string().optional(), node: z.string().optional() }))
    .describe("For each of `reasons`, in order: a stable code, and the task's id or the node's name that it is about."),
};

export const Service = named("Service", {
  name: z.string().describe("The full name: `shop_web`."),
  stack: z.string(),
  mode: z.enum(["replicated", "global", "replicated-job", "global-job"]),
  image: z.string(),
  pinnedImage: z.string().optional(),
  release: z.int().describe("The release that it runs, or is changing to."),
  outdated: z
    .array(z.object({ release: z.int(), image: z.string(), tasks: Count }))
    .describe("Its ready tasks of other versions than that of `release`, the oldest first."),
  health: Health,
  state: z.enum([
    "ready",
    "completed",
    "scheduled",
    "running",
    "asleep",
    "stopping",
    "stopped",
    "suspended",
    "starting",
    "restarting",
    "waiting",
    "updating",
    "scaling",
    "rolling-back",
    "degraded",
    "paused",
    "failed",
    "removing",
    "restoring",
    "on-hold",
    "unknown",
  ]),
  expiresAt: Time.optional().describe("When its stack is removed, unless it is deployed again."),
  stale: z
    .boolean()
    .optional()
    .describe("Set if Baton is not watching its containers, so `replicas` may be out of date."),
  restarts: Count.describe("The sum of its present tasks' restarts."),
  replicas: z.object({ wanted: Count, ready: Count, upToDate: Count, completed: Count }),
  autoscale: z.object({ min: Count, max: Count }).optional(),
  maintenanceSince: Time.optional().describe("Set while the edges answer its HTTP requests with 503."),
  schedule: Schedule.optional(),
  canary: z
    .object({ step: z.int().describe("From 1."), steps: z.int(), percent: z.number() })
    .optional()
    .describe("While a canary is on trial: its step, and the share of the traffic that it really gets."),
  ports: z.array(
    z.object({
      hostIp: z.string().optional(),
      published: z.int().optional(),
      target: z.int(),
      protocol: z.enum(["tcp", "udp", "sctp"]),
      mode: z.enum(["ingress", "host"]),
    }),
  ),
  routes: z.array(z.object({ host: z.string().optional(), path: z.string(), target: z.int(), tls: z.boolean() })),
  ...reasons,
});
export type Service = z.infer<typeof Service>;

export const Release = named("Release", {
  stack: z.string(),
  number: z.int(),
  cause: z.enum(["deploy", "update", "rollback"]),
  summary: z.string().describe("The cause for people: `deploy`, `update`, `restart` or `rollback to 3`."),
  differences: Differences,
  restores: z.int().optional().describe("The release that a rollback brings back."),
  token: z.string().optional().describe("The name of the token that made it."),
  state: z.enum(releaseStates),
  reason: z.string().optional().describe("Why it did not succeed."),
  notes: z.array(z.string()),
  services: z.array(
    z.object({
      name: z.string(),
      image: z.string(),
      pinnedImage: z.string().optional(),
      replicas: Count.optional(),
    }),
  ),
  createdAt: Time,
  endedAt: Time.optional(),
});
export type Release = z.infer<typeof Release>;

export const Stack = named("Stack", {
  name: z.string(),
  release: z.int().describe("The newest release."),
  lastGoodRelease: z.int().optional(),
  rollbackRelease: z.int().optional().describe("The release that a rollback with no `to` would bring back."),
  state: z.enum([...releaseStates, "removing", "restoring", "on-hold"]),
  health: Health,
  reason: z.string().optional().describe("Why it is on hold after a restore."),
  expiresAt: Time.optional().describe("When it is removed, unless it is deployed again."),
  services: z.array(z.string()),
});
export type Stack = z.infer<typeof Stack>;

export const Event = named("Event", {
  at: Time,
  stack: z.string(),
  kind: z.enum(["release", "service", "task", "output"]).describe("`output` is a line that a job printed."),
  message: z.string(),
  service: z.string().optional(),
  slot: z.string().optional(),
  task: z.string().optional(),
});
export type Event = z.infer<typeof Event>;

export const EventPage = named("EventPage", {
  events: z.array(Event),
  cursor: z.string().describe("Pass it as `after` to get what follows."),
});
export type EventPage = z.infer<typeof EventPage>;

export const PlanEntry = named("PlanEntry", {
  service: z.string(),
  action: z.enum(["create", "update", "scale", "run", "keep", "remove"]),
  stage: z.int().describe("Entries of one stage happen together, lower stages first."),
  details: z.array(z.string()),
  tasks: z
    .object({ start: Count, stop: Count, keep: Count })
    .optional()
    .describe("How many containers start, and how many that run now stop and stay."),
});
export type PlanEntry = z.infer<typeof PlanEntry>;

export const Preview = named("Preview", {
  unchanged: z.boolean().describe("Whether the action has nothing to do. The plan then shows what is under way."),
  expected: Expectation,
  restores: z.int().optional().describe("The release that a rollback would bring back."),
  warnings: z.array(z.string()),
  plan: z.array(PlanEntry),
});
export type Preview = z.infer<typeof Preview>;

export const Change = named("Change", {
  id: z.string(),
  stack: z.string(),
  kind: z.enum(["deploy", "update", "scale", "rollback", "promote", "abort", "stop", "start", "restart", "remove"]),
  state: z.enum(["pending", "refused", "running", "succeeded", "failed"]),
  message: z.string(),
  waitingFor: z.enum(["worker", "images"]).optional().describe("What keeps a pending change from being decided."),
  refusal: z.enum(["invalid", "not-found", "conflict", "unavailable", "forbidden"]).optional(),
  refusalDetails,
  unchanged: z.boolean().optional().describe("Whether the stack already was, or was becoming, what was asked."),
  release: z.int().optional(),
  warnings: z.array(z.string()),
  plan: z.array(PlanEntry).optional(),
  services: z.array(Service).describe("The services that it concerns."),
  tasks: z.array(Task).describe("The tasks of those among them that are not at rest."),
  failures: z.array(Task).describe("Once it has failed: the task to look at, for each service that has one."),
  ...EventPage.shape,
  createdAt: Time,
});
export type Change = z.infer<typeof Change>;

export const Explanation = named("Explanation", {
  service: z.string(),
  summary: z.string(),
  ...reasons,
  failure: Task.optional().describe("The task to look at."),
  schedule: Schedule.optional(),
  runs: z.array(Run).optional().describe("Those that are going, and the last few. The newest first."),
  calls: ServiceCalls.optional().describe("Over the last 5 minutes. Unset if it has no VIP and no service to call it."),
});
export type Explanation = z.infer<typeof Explanation>;

export const Node = NodeSummary.extend({
  removing: z.boolean(),
  tasks: Count,
  services: z.array(z.string()).describe("The services that have tasks on it."),
  pinned: z.array(z.string()).describe("The services whose data is on it."),
  problem: z.string().optional().describe("Set if it has containers of a stack that Redis has lost, with the way out."),
}).meta({ id: "Node" });
export type Node = z.infer<typeof Node>;

export const SavedNode = Node.extend({ warnings: z.array(z.string()) }).meta({ id: "SavedNode" });
export type SavedNode = z.infer<typeof SavedNode>;

export const Network = named("Network", {
  state: z.enum(["disabled", "joining", "enabled", "failed"]),
  nodes: z.array(z.object({ name: z.string(), joined: z.boolean(), problem: z.string().optional() })),
});
export type Network = z.infer<typeof Network>;

export const Secret = named("Secret", {
  name: z.string(),
  createdAt: Time,
  usedBy: z.array(z.string()).describe("The services that use it."),
  behind: z.array(z.string()).describe("Those of them that have another value, until their stack is deployed again."),
});
export type Secret = z.infer<typeof Secret>;
