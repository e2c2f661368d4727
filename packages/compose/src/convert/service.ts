import type { Healthcheck, Hook, IngressPort, ServiceSpec } from "@baton/core";
import type { z } from "zod";
import { quote } from "../problems.ts";
import { cut, filled, own } from "../records.ts";
import { withoutPasswords } from "../routes/labels.ts";
import { readRoutes } from "../routes/read-routes.ts";
import type { Service } from "../schema/service.ts";
import { builtImageName } from "./builds.ts";
import { ms, type ServiceContext } from "./context.ts";
import { endpointModeOf, modeOf, placementOf, restartOf, rolloutsOf } from "./deploy.ts";
import { extensionOf, readyOf, timingOf } from "./extension.ts";
import { filesOf } from "./files.ts";
import { mountsOf } from "./mounts.ts";
import { networksOf } from "./networks.ts";
import { optionsOf, resourcesOf } from "./options.ts";
import { hostPortsOf } from "./ports.ts";
import { autoscaleOf, canaryOf } from "./scaling.ts";
import { scheduleOf } from "./schedule.ts";

export type ServiceInput = z.input<typeof ServiceSpec>;

const conditions = {
  service_started: "started",
  service_healthy: "healthy",
  service_completed_successfully: "completed",
} as const;

/** A variable with no value anywhere is not set in the container. */
export const setVariables = (variables: Service["environment"]): Record<string, string> =>
  Object.fromEntries(
    Object.entries(variables ?? {}).flatMap(([name, value]) => (value === null ? [] : [[name, value]])),
  );

function environmentOf({ service, report }: ServiceContext): Record<string, string> {
  for (const name of Object.keys(service.environment ?? {}).filter((key) => /\s/.test(key)))
    // Only its first word is shown: the rest may be the value.
    report
      .at("environment")
      .warn(`the name that starts with ${quote(/\w*/.exec(name.trim())?.[0] ?? "")} has a space; write NAME=VALUE`);
  return setVariables(service.environment);
}

function healthcheckOf({ service: { healthcheck: check = {} }, report }: ServiceContext): Healthcheck | undefined {
  if (check.disable || check.test?.[0] === "NONE") return { test: ["NONE"] };
  if (check.test?.length === 1) report.at("healthcheck", "test").error(`expected a command after ${check.test[0]}`);
  // To the engine, 0 is the same as unset.
  return filled({
    test: filled(check.test),
    intervalMs: ms(check.interval) || undefined,
    timeoutMs: ms(check.timeout) || undefined,
    startPeriodMs: ms(check.start_period) || undefined,
    startIntervalMs: ms(check.start_interval) || undefined,
    retries: check.retries || undefined,
  });
}

function hooksOf({ service, report }: ServiceContext, key: "post_start" | "pre_stop"): Hook[] | undefined {
  const hooks = service[key]?.map(({ command, user, privileged, working_dir, environment }, i) => {
    if (!command?.length) report.at(key, i, "command").error("expected a command");
    return {
      command: command ?? [],
      user: user || undefined,
      privileged: privileged || undefined,
      workingDir: working_dir || undefined,
      environment: filled(setVariables(environment)),
    };
  });
  return filled(hooks);
}

function imageOf({ project, name, service: { image = "", build }, report }: ServiceContext): string {
  if (!image && build) return builtImageName(project.model.name, name);
  if (image && !/^[a-z\d[][\w.:/@[\]-]*(?<![:/@])$/i.test(image))
    report.at("image").error(`expected an image such as nginx:1.27, not ${quote(image)}`);
  return image;
}

function imageSourceOf({
  service: { image, pull_policy: policy = "always" },
  report,
}: ServiceContext): "any" | "local" {
  if (!image || policy === "never" || policy === "build") return "local";
  if (policy !== "always")
    report.at("pull_policy").warn("ignored: each deploy asks the registry what the tag stands for");
  return "any";
}

function dependenciesOf({ project, service, report }: ServiceContext): ServiceSpec["dependsOn"] {
  const linked = new Set(service.links?.map((link) => cut(link, ":")[0]));
  const entries = Object.entries(service.depends_on ?? {}).filter(([name]) => own(project.model.services, name));
  for (const [name, { restart }] of entries)
    if (restart && !linked.has(name))
      report
        .at("depends_on", name, "restart")
        .warn("ignored: a service is not restarted when one that it depends on is updated");
  return Object.fromEntries(entries.map(([name, { condition = "service_started" }]) => [name, conditions[condition]]));
}

const isAwaited = ({ project, name }: ServiceContext): boolean =>
  Object.values(project.model.services).some(
    (other) => own(other.depends_on, name)?.condition === "service_completed_successfully",
  );

export function serviceOf(context: ServiceContext, ports: IngressPort[]): ServiceInput {
  const { service } = context;
  const extension = extensionOf(context);
  const ingress = { ports, ...readRoutes(context, extension.routes) };
  const routedPorts = [...ports, ...(ingress.routes ?? [])].map(({ target }) => target);
  const mode = modeOf(context);
  const restart = restartOf(context);
  // In Compose itself, a service that says nothing of restarts runs once.
  const isUnstated = !service.restart && !service.deploy?.restart_policy?.condition;
  const runsOnce = isUnstated || restart.condition === "none" || restart.condition === "on-failure";
  const exclusive = filled(extension.exclusive);
  return {
    template: {
      image: imageOf(context),
      command: service.command ?? undefined,
      entrypoint: service.entrypoint ?? undefined,
      environment: environmentOf(context),
      labels: withoutPasswords(context, service.labels),
      healthcheck: healthcheckOf(context),
      ready: readyOf(extension, routedPorts, context),
      postStart: hooksOf(context, "post_start"),
      preStop: hooksOf(context, "pre_stop"),
      stopSignal: service.stop_signal || undefined,
      stopGraceMs: ms(service.stop_grace_period),
      hostPorts: hostPortsOf(context),
      mounts: mountsOf(context),
      files: filesOf(context),
      networks: networksOf(context),
      ...resourcesOf(service),
      options: optionsOf(context),
    },
    ...mode,
    job: mode.job || extension.schedule !== undefined || isAwaited(context) || (exclusive !== undefined && runsOnce),
    exclusive,
    imageSource: imageSourceOf(context),
    labels: withoutPasswords(context, service.deploy?.labels),
    ingress,
    placement: placementOf(context),
    ...rolloutsOf(context),
    restart,
    dependsOn: dependenciesOf(context),
    ...timingOf(extension),
    sharesData: extension.shares_data || undefined,
    endpointMode: endpointModeOf(context),
    autoscale:
      extension.autoscale &&
      autoscaleOf(extension.autoscale, routedPorts.length > 0, context.report.at("x-baton", "autoscale")),
    canary: extension.canary && canaryOf(extension.canary),
    schedule: extension.schedule === undefined ? undefined : scheduleOf(extension.schedule, context),
  };
}
