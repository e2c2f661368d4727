import { Autoscale, type Canary, HttpToken, limits } from "@baton/core";
import { z } from "zod";
import type { Report } from "../problems.ts";
import { count, flag, mappingOr, milliseconds, numberWhere, oneOf, scalar, section } from "../schema/fields.ts";

/** A number that may also be written with `%`, and is then divided by `per`. */
const withPercent = (schema: z.ZodType<number>, per: number): z.ZodType<number> =>
  z.preprocess((value) => {
    const [, digits] = (typeof value === "string" && /^(\d+(?:\.\d+)?) ?%$/.exec(value)) || [];
    return digits === undefined ? value : Number(digits) / per;
  }, schema);

const replicas = (least: number): z.ZodType<number> =>
  numberWhere(
    `a whole number from ${least} to ${limits.replicas}`,
    (value) => Number.isInteger(value) && value >= least && value <= limits.replicas,
  );

export const AutoscaleKeys = section({
  min: replicas(0),
  max: replicas(1),
  concurrency: numberWhere("a number of requests above 0", (value) => value > 0),
  cpu: withPercent(
    numberWhere("cores for each replica, such as 0.7 or 70%", (value) => value > 0),
    100,
  ),
  window: milliseconds.refine((ms) => ms >= 1000 && ms <= 3_600_000, "expected a duration from 1s to 1h"),
  idle: milliseconds,
  sleep: oneOf("stop", "pause"),
});

const percent = withPercent(
  numberWhere("a percentage from 0 to 100", (value) => value >= 0 && value <= 100),
  1,
);

export const CanaryKeys = section({
  steps: z
    .array(mappingOr(section({ percent, manual: flag }, { required: ["percent"] }), percent))
    .refine(({ length }) => length >= 1 && length <= 20, "expected 1 to 20 steps"),
  interval: milliseconds,
  max_error_ratio: withPercent(
    numberWhere("a share from 0 to 1, such as 0.02 or 2%", (value) => value >= 0 && value <= 1),
    100,
  ),
  max_latency_ratio: numberWhere("a number, 1 or more", (value) => value >= 1),
  min_requests: count,
  header: scalar("the name of a header", (value) => HttpToken.safeParse(value).data),
});

/** Only a request wakes a sleeping service, so one that gets no traffic keeps a replica. */
export function autoscaleOf(
  keys: z.output<typeof AutoscaleKeys>,
  hasTraffic: boolean,
  report: Report,
): z.input<typeof Autoscale> {
  const defaults = Autoscale.parse({});
  const { min = hasTraffic ? defaults.min : 1, max = defaults.max, concurrency, cpu, sleep } = keys;
  if (min > max) report.at("min").error(`expected at most "max", which is ${max}`);
  return { min, max, concurrency, cpu, windowMs: keys.window, idleMs: keys.idle, sleep };
}

export const canaryOf = (keys: z.output<typeof CanaryKeys>): z.input<typeof Canary> => ({
  steps: keys.steps?.map((step) =>
    typeof step === "number" ? { percent: step } : { percent: step.percent, manual: step.manual },
  ),
  intervalMs: keys.interval,
  maxErrorRatio: keys.max_error_ratio,
  maxLatencyRatio: keys.max_latency_ratio,
  minRequests: keys.min_requests,
  header: keys.header,
});
