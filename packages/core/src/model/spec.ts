import { z } from "zod";
import { limits, Milliseconds, ShortName, Strings } from "./basics.ts";
import { HttpToken, Ingress } from "./ingress.ts";
import { hasPorts, Template } from "./template.ts";
import { Schedule } from "./run.ts";

export const UpdateConfig = z.strictObject({
  /** 0 is all at once. */
  parallelism: z.int().nonnegative().default(1),
  order: z.enum(["stop-first", "start-first"]).default("stop-first"),
  delayMs: Milliseconds.default(0),
  monitorMs: Milliseconds.default(5000),
  maxFailureRatio: z.number().min(0).max(1).default(0),
  failureAction: z.enum(["rollback", "pause", "continue"]).default("rollback"),
});
export type UpdateConfig = z.infer<typeof UpdateConfig>;

export const RestartPolicy = z.strictObject({
  condition: z.enum(["any", "on-failure", "none"]).default("any"),
  delayMs: Milliseconds.optional(),
  /** Unset or 0 is no limit. */
  maxAttempts: z.int().nonnegative().optional(),
  windowMs: Milliseconds.optional(),
});
export type RestartPolicy = z.infer<typeof RestartPolicy>;

const nodeAttribute = /^(node\.(id|hostname|role|ip|platform\.(os|arch)|labels\..+)|engine\.labels\..+)$/i;
export const NodeAttribute = z
  .string()
  .regex(
    nodeAttribute,
    "expected node.id, node.hostname, node.role, node.ip, node.platform.os, node.platform.arch, node.labels.KEY or engine.labels.KEY",
  );

export const Constraint = z.strictObject({ attribute: NodeAttribute, equals: z.boolean(), value: z.string() });
export type Constraint = z.infer<typeof Constraint>;

export const Placement = z.strictObject({
  constraints: z.array(Constraint).default([]),
  /** Attributes to spread over, the most important first. */
  spread: z.array(NodeAttribute).default([]),
  maxPerNode: z.int().positive().optional(),
});
export type Placement = z.infer<typeof Placement>;

export const Dependency = z.enum(["started", "healthy", "completed"]);

export const Replicas = z.int().min(0).max(limits.replicas);

export const Autoscale = z
  .strictObject({
    /** With 0 the service sleeps when idle. */
    min: Replicas.default(0),
    max: Replicas.min(1).default(10),
    /** Requests in flight per replica. */
    concurrency: z.number().positive().default(50),
    /** Cores in use per replica. */
    cpu: z.number().positive().optional(),
    windowMs: Milliseconds.min(1000).max(3_600_000).default(60_000),
    idleMs: Milliseconds.default(300_000),
    sleep: z.enum(["stop", "pause"]).default("stop"),
  })
  .refine(({ min, max }) => min <= max, "expected min to be at most max");
export type Autoscale = z.infer<typeof Autoscale>;

export const Canary = z.strictObject({
  /** A manual step ends only by `promote`. */
  steps: z
    .array(z.strictObject({ percent: z.number().min(0).max(100), manual: z.boolean().default(false) }))
    .min(1)
    .max(20)
    .prefault([{ percent: 10 }, { percent: 50 }]),
  intervalMs: Milliseconds.default(60_000),
  maxErrorRatio: z.number().min(0).max(1).default(0.02),
  /** How many times the old version's mean time to an answer the canary may take. */
  maxLatencyRatio: z.number().min(1).optional(),
  minRequests: z.int().nonnegative().default(20),
  /** The request header that picks a version: `always` is the canary, `never` the old one. */
  header: HttpToken.default("Baton-Canary"),
});
export type Canary = z.infer<typeof Canary>;

export const ServiceSpec = z.strictObject({
  template: Template,
  mode: z.enum(["replicated", "global"]).default("replicated"),
  /** A job's tasks are done when they exit with 0, and never count as ready before that. */
  job: z.boolean().default(false),
  /** Unset keeps the current count, or starts with 1. */
  replicas: Replicas.optional(),
  /** `local` never asks a registry. */
  imageSource: z.enum(["any", "local"]).default("any"),
  /** The nodes that have the image, set by Baton when no registry has it. */
  imageNodes: z.array(z.string()).optional(),
  /** The platforms for which its image was shipped. It runs on no node of another. */
  imagePlatforms: z.array(z.string().max(64)).min(1).max(16).optional(),
  /** The binds that are the project's own files on this node, by their sources. It runs on no other node. */
  livePaths: z.strictObject({ node: z.string(), sources: z.array(z.string()) }).optional(),
  /** The names of the `baton secret`s that its contents came from, set by Baton. */
  externalSecrets: z.array(z.string()).optional(),
  /** By a file's target: which of those it came from. Set by Baton, for a service with several files. */
  secretFiles: Strings.optional(),
  labels: Strings.default({}),
  ingress: Ingress.prefault({}),
  placement: Placement.prefault({}),
  update: UpdateConfig.prefault({}),
  /** Unset is the same as `update`. */
  rollback: UpdateConfig.optional(),
  restart: RestartPolicy.prefault({}),
  dependsOn: z.record(ShortName, Dependency).default({}),
  drainTimeoutMs: Milliseconds.default(30_000),
  holdTimeoutMs: Milliseconds.optional(),
  progressDeadlineMs: Milliseconds.default(600_000),
  onNodeLoss: z.enum(["replace", "wait"]).default("replace"),
  /** Other tasks may write to its volumes and binds at the same time. */
  sharesData: z.boolean().optional(),
  /** Its names resolve to its ready tasks, and not to a VIP. */
  endpointMode: z.literal("dnsrr").optional(),
  autoscale: Autoscale.optional(),
  canary: Canary.optional(),
  schedule: Schedule.optional(),
  /** For a job: the services that have no running task while it runs. */
  exclusive: z.array(ShortName).min(1).max(limits.servicesPerStack).optional(),
});
export type ServiceSpec = z.infer<typeof ServiceSpec>;

/** It may be meant to run once, though it is not declared a job. Only its exit will show. */
export const mayBeOneShot = ({ restart, template }: ServiceSpec): boolean =>
  restart.condition === "none" && !hasPorts(template);

export const hasIngress = ({ ingress }: ServiceSpec): boolean =>
  ingress.ports.length + ingress.routes.length > 0 || ingress.middlewarePorts !== undefined;

export const mayShareData = ({ sharesData, job }: ServiceSpec): boolean => sharesData === true || job;

/** Each service carries the definitions of its networks, volumes and files, so it stands alone. */
export const StackSpec = z.strictObject({
  services: z.record(ShortName, ServiceSpec).refine((services) => {
    const count = Object.keys(services).length;
    return count > 0 && count <= limits.servicesPerStack;
  }, `expected 1 to ${limits.servicesPerStack} services`),
});
export type StackSpec = z.infer<typeof StackSpec>;
export type StackSpecInput = z.input<typeof StackSpec>;

/** A registry login, as in Docker's own configuration. */
export const RegistryCredential = z.strictObject({
  username: z.string().optional(),
  password: z.string().optional(),
  identityToken: z.string().optional(),
});
export type RegistryCredential = z.infer<typeof RegistryCredential>;

/** The registry that an image reference names: `docker.io` where it names none. */
export function registryOf(image: string): string {
  const [first = "", ...rest] = image.split("/");
  const named = rest.length > 0 && (/[.:]/.test(first) || first === "localhost");
  return named && first !== "index.docker.io" ? first : "docker.io";
}
