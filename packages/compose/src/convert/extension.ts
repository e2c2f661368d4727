import type { ServiceSpec, Template } from "@baton/core";
import { z } from "zod";
import { isMapping } from "../records.ts";
import { flag, milliseconds, oneOf, orEmpty, readAs, section, text } from "../schema/fields.ts";
import { portNumber } from "../schema/ports.ts";
import { suggestion } from "../text/suggest.ts";
import type { ServiceContext } from "./context.ts";
import { AutoscaleKeys, CanaryKeys } from "./scaling.ts";
import { ScheduleKeys } from "./schedule.ts";

/** A service's `x-baton`. */
export const Extension = orEmpty(
  section({
    drain_timeout: milliseconds,
    hold_timeout: milliseconds,
    progress_deadline: milliseconds.refine((value) => value > 0, "expected a duration above 0"),
    on_node_loss: oneOf("replace", "wait"),
    shares_data: flag,
    exclusive: z.array(text, "expected a list of services, such as [web, worker]"),
    ready: section({
      http: text.refine((path) => /^\/[\x21-\x7e]*$/.test(path), "expected a path such as /health, with no spaces"),
      port: portNumber,
    }),
    routes: z.unknown(),
    autoscale: AutoscaleKeys,
    canary: CanaryKeys,
    schedule: ScheduleKeys,
  }),
);
export type Extension = z.output<typeof Extension>;

export function extensionOf({ service, report }: ServiceContext): Extension {
  for (const key of Object.keys(service).filter((name) => name.startsWith("x-") && name !== "x-baton")) {
    const advice = suggestion(key, ["x-baton"]);
    if (advice) report.at(key).warn(`ignored${advice}`);
  }
  if (isMapping(service.deploy) && "x-baton" in service.deploy)
    report.at("deploy", "x-baton").error('it belongs beside "deploy", not under it');
  return readAs(Extension, service["x-baton"], report.at("x-baton")) ?? {};
}

export const timingOf = (
  extension: Extension,
): Partial<Pick<ServiceSpec, "drainTimeoutMs" | "holdTimeoutMs" | "progressDeadlineMs" | "onNodeLoss">> => ({
  drainTimeoutMs: extension.drain_timeout,
  holdTimeoutMs: extension.hold_timeout,
  progressDeadlineMs: extension.progress_deadline,
  onNodeLoss: extension.on_node_loss,
});

/** With no `port`, the check goes to the one port that traffic goes to. */
export function readyOf({ ready }: Extension, routedPorts: number[], { report }: ServiceContext): Template["ready"] {
  if (!ready) return undefined;
  const port = ready.port ?? (new Set(routedPorts).size === 1 ? routedPorts[0] : undefined);
  if (port === undefined)
    report.at("x-baton", "ready").error('expected a "port", since traffic does not go to exactly one');
  return port === undefined ? undefined : { http: ready.http, port };
}
