import type * as model from "@baton/core";

import { services, type Store } from "@baton/store";
import type { Service } from "../schemas/resources.ts";
import { byName } from "./basics.ts";

const ON_HOLD = "Redis lost writes, so its containers are left as they are. Deploy the stack again to resume.";

const rolloutStates = { update: "updating", rollback: "rolling-back", scale: "scaling" } as const;

function stateOf(service: model.Service, generation: string): Service["state"] {
  const { target, status, rollout } = service;
  if (service.generation !== generation) return "on-hold";
  if (target.removing) return "removing";
  if (target.paused) return rollout?.state === "failed" ? "failed" : "paused";
  if (status?.serial !== target.serial || rollout?.serial !== target.serial) return rolloutStates[target.kind];
  if (rollout.state === "rolling") return rolloutStates[target.kind];
  if (status.settled) return status.completed > 0 && status.ready === 0 ? "completed" : "ready";
  return rollout.state === "failed" ? "failed" : "degraded";
}

export const isAtRest = ({ state }: Service): boolean => state === "ready" || state === "completed";

export function describeSpec(
  spec: model.ServiceSpec,
): Pick<Service, "mode" | "image" | "pinnedImage" | "ports" | "routes"> {
  const { template, ingress, mode, job } = spec;
  return {
    mode: job ? `${mode}-job` : mode,
    image: template.image,
    pinnedImage: template.pinnedImage,
    ports: [
      ...ingress.ports.map((port) => ({ ...port, protocol: "tcp" as const, mode: "ingress" as const })),
      ...template.hostPorts.map((port) => ({ ...port, mode: "host" as const })),
    ],
    routes: ingress.routes.map(({ host, path, target, tls }) => ({ host, path, target, tls: tls !== undefined })),
  };
}

export function viewService(store: Store, service: model.Service): Service {
  const { name, stack, target, status } = service;
  const state = stateOf(service, store.connection.generation);
  const isCurrent = status?.serial === target.serial;
  return {
    name,
    stack,
    ...describeSpec(target.spec),
    release: target.release,
    state,
    replicas: {
      wanted: isCurrent || target.spec.mode === "global" ? (status?.wanted ?? 0) : target.replicas,
      ready: status?.ready ?? 0,
      upToDate: isCurrent ? status.upToDate : 0,
      completed: status?.completed ?? 0,
    },
    reasons: state === "on-hold" ? [ON_HOLD] : (status?.reasons ?? []),
  };
}

export async function storedServices(store: Store, stack?: string): Promise<model.Service[]> {
  const all = await store.documents.list(services);
  return all.filter((service) => stack === undefined || service.stack === stack).toSorted(byName);
}
