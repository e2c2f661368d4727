import {
  type Constraint,
  limits,
  NodeAttribute,
  type Placement,
  type RestartPolicy,
  type UpdateConfig,
} from "@baton/core";
import { quote, type Report } from "../problems.ts";
import { sortedBy, uniqueBy } from "../records.ts";
import type { Rollout } from "../schema/deploy.ts";
import { choice, ms, replicasOf, type ServiceContext } from "./context.ts";

export function modeOf({ service, report }: ServiceContext): {
  mode: "replicated" | "global";
  job: boolean;
  replicas?: number;
} {
  const mode = choice(
    service.deploy?.mode,
    ["replicated", "global", "replicated-job", "global-job"],
    report.at("deploy", "mode"),
  );
  const isGlobal = mode?.startsWith("global") ?? false;
  const replicas = replicasOf(service);
  const here = service.deploy?.replicas === undefined ? report.at("scale") : report.at("deploy", "replicas");
  if (isGlobal && replicas !== undefined) here.warn("ignored: a global service runs one task on each node");
  else if ((replicas ?? 0) > limits.replicas) here.error(`expected at most ${limits.replicas} replicas`);
  return {
    mode: isGlobal ? "global" : "replicated",
    job: mode?.endsWith("-job") ?? false,
    replicas: isGlobal ? undefined : replicas,
  };
}

function rolloutOf(config: Rollout, report: Report): Partial<UpdateConfig> {
  if ((config.max_failure_ratio ?? 0) > 1) report.at("max_failure_ratio").error("expected a number from 0 to 1");
  const settings = {
    parallelism: config.parallelism,
    order: config.order,
    delayMs: ms(config.delay),
    monitorMs: ms(config.monitor),
    maxFailureRatio: config.max_failure_ratio,
    failureAction: choice(config.failure_action, ["rollback", "pause", "continue"], report.at("failure_action")),
  };
  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
}

export function rolloutsOf({ service, report }: ServiceContext): {
  update: Partial<UpdateConfig>;
  rollback?: Partial<UpdateConfig>;
} {
  const { update_config = {}, rollback_config } = service.deploy ?? {};
  const update = rolloutOf(update_config, report.at("deploy", "update_config"));
  return {
    update,
    rollback: rollback_config && { ...update, ...rolloutOf(rollback_config, report.at("deploy", "rollback_config")) },
  };
}

export function restartOf({ service, report }: ServiceContext): Partial<RestartPolicy> {
  const policy = service.deploy?.restart_policy;
  const [, word, attempts] =
    /^(no|always|unless-stopped|on-failure(?=:|$))(?:(?<=failure):(\d{1,9}))?$/.exec(service.restart || "always") ?? [];
  if (!word)
    report
      .at("restart")
      .error(`expected no, always, unless-stopped or on-failure[:COUNT], not ${quote(service.restart ?? "")}`);
  const implied = word === "no" ? "none" : word === "on-failure" ? word : "any";
  if (!policy) return { condition: implied, maxAttempts: Number(attempts ?? 0) || undefined };
  // Compose takes the words of `restart` here too.
  const condition = policy.condition?.replace(/^no$/, "none").replace(/^(always|unless-stopped)$/, "any");
  if (service.restart && (implied !== (condition || "any") || attempts))
    report.at("restart").warn("ignored: deploy.restart_policy counts");
  return {
    condition: choice(condition, ["any", "on-failure", "none"], report.at("deploy", "restart_policy", "condition")),
    delayMs: ms(policy.delay),
    maxAttempts: policy.max_attempts || undefined,
    windowMs: ms(policy.window) || undefined,
  };
}

function checkedAttribute(attribute: string, report: Report): string {
  for (const { message } of NodeAttribute.safeParse(attribute).error?.issues ?? [])
    report.error(`${message}, not ${quote(attribute)}`);
  return attribute;
}

function constraintOf(text: string, report: Report): Constraint[] {
  const at = text.search(/[=!]=/);
  const value = text.slice(at + 2).trim();
  if (at < 0 || value === "") {
    report.error(`expected ATTRIBUTE==VALUE or ATTRIBUTE!=VALUE, not ${quote(text)}`);
    return [];
  }
  return [{ attribute: checkedAttribute(text.slice(0, at).trim(), report), equals: text[at] === "=", value }];
}

export function placementOf({ service, report }: ServiceContext): Placement {
  const { constraints = [], preferences = [], max_replicas_per_node } = service.deploy?.placement ?? {};
  const here = report.at("deploy", "placement");
  const key = ({ attribute, equals, value }: Constraint): string => `${attribute} ${equals} ${value}`;
  return {
    constraints: sortedBy(
      uniqueBy(
        constraints.flatMap((text, i) => constraintOf(text, here.at("constraints", i))),
        key,
      ),
      key,
    ),
    spread: [
      ...new Set(preferences.map(({ spread }, i) => checkedAttribute(spread, here.at("preferences", i, "spread")))),
    ],
    maxPerNode: max_replicas_per_node || undefined,
  };
}

export function endpointModeOf({ service, report }: ServiceContext): "dnsrr" | undefined {
  const mode = choice(service.deploy?.endpoint_mode, ["vip", "dnsrr"], report.at("deploy", "endpoint_mode"));
  return mode === "dnsrr" ? mode : undefined;
}
