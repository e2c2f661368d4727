// Size limits for a stack, since a small request can expand into very many large tasks.
import { mapContents } from "../contents.ts";
import type { ServiceSpec } from "../model/spec.ts";
import { RefusedError } from "../refusals.ts";
import type { StackPass } from "./stack-pass.ts";

const MAX_TEMPLATE_MIB = 64;
const MAX_FILES_PER_SERVICE = 500;

/** Each of these is compared with those of every other service. */
const countLimits: [what: string, limit: number, listOf: (spec: ServiceSpec) => unknown[]][] = [
  ["published ports", 1000, ({ ingress }) => ingress.ports],
  ["routes", 10_000, ({ ingress }) => ingress.routes],
  ["host ports", 20_000, ({ template }) => template.hostPorts],
];

interface SizedStack {
  services: Record<string, ServiceSpec>;
  /** Counts that override those of `services`. */
  replicas?: Record<string, number>;
}

/** Secrets and configs are stored once and so left out. Each placeholder for a label may become the longest label. */
function templateBytes(spec: ServiceSpec): number {
  const text = JSON.stringify(mapContents(spec, () => ({ blob: "" })).template);
  const longestLabel = Object.values(spec.labels).reduce((longest, { length }) => Math.max(longest, length), 0);
  return text.length + (text.split(".Service.Labels").length - 1) * longestLabel;
}

/** Every task stores a copy of its service's template. */
function refuseTooManyTasks({ services, replicas }: SizedStack, nodeCount: number): void {
  const sizes = Object.entries(services).map(([name, spec]) => {
    const count = spec.mode === "global" ? nodeCount : (spec.autoscale?.max ?? replicas?.[name] ?? spec.replicas ?? 1);
    return { name, count, bytes: Math.max(count, 1) * templateBytes(spec) };
  });
  const mib = Math.ceil(sizes.reduce((sum, { bytes }) => sum + bytes, 0) / 2 ** 20);
  if (mib <= MAX_TEMPLATE_MIB) return;
  const { name, count } = sizes.reduce((a, b) => (b.bytes > a.bytes ? b : a));
  throw new RefusedError("stack-too-large", { mib, limit: MAX_TEMPLATE_MIB, service: name, tasks: count });
}

export function refuseOversizedStack(stack: SizedStack, nodeCount: number): void {
  for (const [what, limit, listOf] of countLimits) {
    const count = Object.values(stack.services).reduce((sum, spec) => sum + listOf(spec).length, 0);
    if (count > limit) throw new RefusedError("too-many-ports-or-routes", { count, what, limit });
  }
  for (const [name, { template }] of Object.entries(stack.services)) {
    const count = template.files.length;
    if (count > MAX_FILES_PER_SERVICE)
      throw new RefusedError("too-many-files", { service: name, count, limit: MAX_FILES_PER_SERVICE });
  }
  refuseTooManyTasks(stack, nodeCount);
}

/** Scaling down is always allowed, also for a stack that is over the limit. */
export function refuseOversizedScale({ services, input }: StackPass, counts: Record<string, number>): void {
  const targets = [...services].map(([name, { target }]) => ({ name, ...target }));
  const replicas = { ...Object.fromEntries(targets.map((target) => [target.name, target.replicas])), ...counts };
  if (targets.every((target) => replicas[target.name]! <= target.replicas)) return;
  const specs = Object.fromEntries(targets.map(({ name, spec }) => [name, spec]));
  refuseTooManyTasks({ services: specs, replicas }, input.nodes.length);
}
