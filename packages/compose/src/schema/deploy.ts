import { z } from "zod";
import { amount, count, duration, integer, oneOf, pairs, section, size, text, textOrNumber, texts } from "./fields.ts";

const Rollout = section({
  parallelism: count,
  delay: duration,
  failure_action: text,
  monitor: duration,
  max_failure_ratio: amount,
  order: oneOf("stop-first", "start-first"),
});
export type Rollout = z.output<typeof Rollout>;

export const DeviceRequest = section({
  capabilities: texts,
  count: z.preprocess((value) => (value === "all" ? -1 : value), integer),
  device_ids: z.array(textOrNumber),
  driver: text,
  options: pairs,
}).transform((request) => (request.device_ids ? request : { ...request, count: request.count ?? -1 }));
export type DeviceRequest = z.output<typeof DeviceRequest>;

export const deployKeys = {
  mode: text,
  replicas: count,
  endpoint_mode: text,
  labels: pairs,
  update_config: Rollout,
  rollback_config: Rollout,
  restart_policy: section({ condition: text, delay: duration, max_attempts: count, window: duration }),
  placement: section({
    constraints: texts,
    preferences: z.array(section({ spread: text }, { required: ["spread"] })),
    max_replicas_per_node: count,
  }),
  resources: section({
    limits: section({ cpus: amount, memory: size, pids: integer }),
    reservations: section({
      cpus: amount,
      memory: size,
      devices: z.array(DeviceRequest),
      generic_resources: z.array(section({ discrete_resource_spec: section({ kind: text, value: amount }) })),
    }),
  }),
};
