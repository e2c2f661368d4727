import { isSame } from "../digest.ts";
import { isShipped, UNBUILT_DIGEST } from "../model/shipping.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { PlanEntry, Release } from "../model/stack.ts";
import type { Template } from "../model/template.ts";
import { projectMountsOf } from "../project-files.ts";
import { plural } from "../words.ts";
import { type Gate, gatesOf, stagesOf } from "./order.ts";
import { formerNames } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf } from "./targets.ts";
import { possibleConfig } from "../placement/start-first.ts";

const templateParts: Partial<Record<keyof Template, string>> = {
  command: "command",
  entrypoint: "entrypoint",
  labels: "container labels",
  healthcheck: "health check",
  ready: "readiness check",
  postStart: "post_start",
  preStop: "pre_stop",
  stopSignal: "stop signal",
  stopGraceMs: "stop grace period",
  routedPorts: "container ports",
  hostPorts: "host ports",
  mounts: "volumes",
  networks: "networks",
  networking: "kind of network",
  limits: "resource limits",
  reservations: "resource reservations",
  pausable: "way of sleeping",
  restartCount: "forced restart",
};

const specParts: Partial<Record<keyof ServiceSpec, string>> = {
  mode: "mode",
  job: "job mode",
  labels: "service labels",
  ingress: "ports or routes",
  placement: "placement",
  update: "update_config",
  rollback: "rollback_config",
  restart: "restart policy",
  dependsOn: "depends_on",
  drainTimeoutMs: "drain_timeout",
  holdTimeoutMs: "hold_timeout",
  progressDeadlineMs: "progress_deadline",
  onNodeLoss: "on_node_loss",
  sharesData: "shares_data",
  endpointMode: "endpoint_mode",
  autoscale: "autoscale",
  canary: "canary",
};

function changedKeys(before: object, after: object): string[] {
  const [old, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...now.keys()])].filter((key) => !isSame(old.get(key), now.get(key))).toSorted();
}

export const shortDigest = (pinned = ""): string => pinned.replace(/^.*[:-]/, "").slice(0, 12);

/** What differs between two versions of a service. It names variables and files, and never shows what they hold. */
export function differences(before: ServiceSpec, after: ServiceSpec): string[] {
  const [old, now] = [before.template, after.template];
  const filesOf = ({ files }: Template): object => Object.fromEntries(files.map((file) => [file.target, file]));
  const pinsOf = (template: Template): object =>
    Object.fromEntries(projectMountsOf(template).map(({ project }) => [project.path, project.pin]));
  const listed = (what: string, keys: string[]): string[] => (keys.length > 0 ? [`${what}: ${keys.join(", ")}`] : []);
  const image = old.image === now.image ? `${now.image} has moved` : `${old.image} -> ${now.image}`;
  const isUnbuilt = isShipped(now.pinnedImage) && now.pinnedImage.endsWith(UNBUILT_DIGEST);
  const parts = [
    ...changedKeys(old, now).flatMap((key) => templateParts[key as keyof Template] ?? []),
    ...changedKeys(before, after).flatMap((key) => specParts[key as keyof ServiceSpec] ?? []),
  ];
  return [
    ...(old.image === now.image && old.pinnedImage === now.pinnedImage
      ? []
      : [`image: ${image} (${isUnbuilt ? "to be built" : shortDigest(now.pinnedImage)})`]),
    ...listed("environment", changedKeys(old.environment, now.environment)),
    ...listed("secrets and configs", changedKeys(filesOf(old), filesOf(now))),
    ...listed("project files", changedKeys(pinsOf(old), pinsOf(now))),
    ...listed("container options", changedKeys(old.options, now.options)),
    ...listed("changed", parts),
  ];
}

function describeRollout(spec: ServiceSpec): string {
  const { order, parallelism, failureAction } = possibleConfig(spec, spec.update);
  const canary = spec.canary
    ? `a canary at ${spec.canary.steps.map(({ percent }) => `${percent}%`).join(", ")}, then `
    : "";
  return `${canary}${order}, ${parallelism === 0 ? "all at once" : `${parallelism} at a time`}; on failure: ${failureAction}`;
}

const describeGate = ({ service, condition }: Gate): string =>
  `after ${service} ${{ started: "has started", healthy: "is ready", completed: "has completed" }[condition]}`;

function entryOf(pass: StackPass, release: Release, short: string): Pick<PlanEntry, "action" | "details"> {
  const spec = release.services[short]!;
  const replicas = release.replicas[short]!;
  const count = spec.mode === "global" ? "one task on each node" : plural(replicas, "replica");
  const service = pass.activeService(short);
  if (!service) {
    const found = pass.orphansOf(short).length;
    const adopts = found > 0 ? [`adopts ${plural(found, "container")}, and replaces those that differ`] : [];
    return { action: spec.job ? "run" : "create", details: [`${count} of ${spec.template.image}`, ...adopts] };
  }
  const { target, status } = service;
  const scaling =
    spec.mode === "replicated" && target.replicas !== replicas ? [`replicas: ${target.replicas} -> ${replicas}`] : [];
  const changes = differences(target.spec, spec);
  const details = [...changes, ...scaling];
  if (target.revision !== revisionOf(spec) || target.spec.mode !== spec.mode) {
    return spec.job ? { action: "run", details } : { action: "update", details: [...details, describeRollout(spec)] };
  }
  if (changes.length > 0) {
    const effect = isSame(target.spec.placement, spec.placement)
      ? "no task restarts"
      : "only tasks that no longer fit move";
    return { action: "update", details: [...details, effect] };
  }
  if (scaling.length > 0) return { action: "scale", details };
  return status?.settled
    ? { action: "keep", details: [] }
    : { action: spec.job ? "run" : "update", details: ["it is not ready yet"] };
}

/** What a release would do, in the order in which it would do it. */
export function previewOf(pass: StackPass, release: Release): PlanEntry[] {
  const gates = gatesOf(pass, release);
  const stages = stagesOf(gates);
  const entries = Object.keys(release.services).map((short): PlanEntry => {
    const service = pass.fullName(short);
    const stage = stages.get(short);
    if (stage === undefined)
      return { service, action: "keep", stage: 1, details: ["not in the file; --prune removes it"] };
    const { action, details } = entryOf(pass, release, short);
    const waits = action === "keep" ? [] : new Set(gates.get(short)!.map(describeGate));
    return { service, action, stage, details: [...details, ...waits] };
  });
  const last = Math.max(0, ...stages.values()) + 1;
  const removals = release.prune.map((short): PlanEntry => {
    const successor = release.members.find((name) => formerNames(pass, release, name).includes(short));
    const stops = successor ? [`stopped earlier, before ${pass.fullName(successor)} starts on its data`] : [];
    return {
      service: pass.fullName(short),
      action: "remove",
      stage: last,
      details: ["once the rest is ready; its volumes stay", ...stops],
    };
  });
  return [...entries, ...removals].toSorted((a, b) => a.stage - b.stage);
}
