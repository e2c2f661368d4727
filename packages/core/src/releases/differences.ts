import { isSame } from "../digest.ts";
import { serviceName } from "../model/basics.ts";
import { isShipped, UNBUILT_DIGEST } from "../model/shipping.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Release, ServiceChange } from "../model/stack.ts";
import type { Template } from "../model/template.ts";
import { projectMountsOf } from "../project-files.ts";
import { isSameVersion } from "./history.ts";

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
  exclusive: "exclusive",
  schedule: "schedule",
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

/** Whether `update --force` is all that lies between the two. */
export const isRestartOf = (before: ServiceSpec, after: ServiceSpec): boolean =>
  before.template.restartCount !== after.template.restartCount && isSameVersion(before, after);

const specIn = (release: Release | undefined, short: string): ServiceSpec | undefined =>
  release && Object.hasOwn(release.services, short) ? release.services[short] : undefined;

/**
 * How the settings of two releases differ, which need not be what either did to what ran. Counts are those of the
 * files, since `scale` changes a release's own afterwards.
 */
export function compareReleases(before: Release | undefined, after: Release): ServiceChange[] {
  return Object.keys({ ...before?.services, ...after.services }).flatMap((short): ServiceChange | [] => {
    const name = serviceName(after.stack, short);
    const [old, now] = [specIn(before, short), specIn(after, short)];
    if (!now) return { name, change: "removed", details: [] };
    if (!old) return { name, change: "added", details: [`image: ${now.template.image}`] };
    const [had = "unset", has = "unset"] = [old.replicas, now.replicas];
    const details = [...differences(old, now), ...(had === has ? [] : [`replicas in the file: ${had} -> ${has}`])];
    return details.length > 0 ? { name, change: isRestartOf(old, now) ? "restarted" : "changed", details } : [];
  });
}
