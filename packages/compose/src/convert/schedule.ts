import { cronProblem, isTimezone, type Schedule } from "@baton/core";
import type { z } from "zod";
import { mappingOr, milliseconds, oneOf, scalar, section, text } from "../schema/fields.ts";
import type { ServiceContext } from "./context.ts";

const cron = text.superRefine((expression, context) => {
  const problem = cronProblem(expression);
  if (problem) context.addIssue(problem);
});

export const ScheduleKeys = mappingOr(
  section(
    {
      cron,
      timezone: scalar("a time zone such as UTC or Europe/Berlin", (value) =>
        typeof value === "string" && isTimezone(value) ? value : undefined,
      ),
      overlap: oneOf("skip", "queue", "replace", "allow"),
      timeout: milliseconds.refine((value) => value > 0, "expected a duration above 0"),
      catch_up: milliseconds,
    },
    { required: ["cron"] },
  ),
  cron,
);

export function scheduleOf(
  keys: z.output<typeof ScheduleKeys>,
  { service, report }: ServiceContext,
): z.input<typeof Schedule> {
  const retries = service.restart?.startsWith("on-failure") || service.deploy?.restart_policy?.max_attempts;
  if (retries) report.at("x-baton", "schedule").warn("a scheduled run is not tried again, whatever the restart policy");
  if (typeof keys === "string") return { cron: keys };
  const { cron: expression, timezone, overlap, timeout, catch_up } = keys;
  return { cron: expression, timezone, overlap, timeoutMs: timeout, catchUpMs: catch_up };
}
