import type * as model from "@baton/core";
import { RefusedError } from "@baton/core";
import { services, type Store } from "@baton/store";
import type { Service } from "../schemas/resources.ts";
import { byName } from "./basics.ts";

const ON_HOLD = "Redis lost writes, so its containers are left as they are. Deploy the stack again to resume.";

const rolloutStates = { update: "updating", rollback: "rolling-back", scale: "scaling" } as const;

function stateOf(service: model.Service, generation: string): Service["state"] {
  const { target, status, rollout } = service;
  if (service.generation !== generation) return "on-hold";
  if (target.removing) return "removing";
  if (target.paused) return "paused";
  if (status?.serial !== target.serial || rollout?.serial !== target.serial) return rolloutStates[target.kind];
  if (rollout.state === "rolling") return rolloutStates[target.kind];
  if (status.settled) return status.completed > 0 && status.ready === 0 ? "completed" : "ready";
  return rollout.state === "failed" ? "failed" : "degraded";
}

export function viewService(store: Store, service: model.Service): Service {
  const { name, stack, target, status } = service;
  const { template, ingress, mode, job } = target.spec;
  const state = stateOf(service, store.connection.generation);
  const isCurrent = status?.serial === target.serial;
  return {
    name,
    stack,
    mode: job ? `${mode}-job` : mode,
    image: template.image,
    pinnedImage: template.pinnedImage,
    release: target.release,
    state,
    replicas: {
      wanted: isCurrent || mode === "global" ? (status?.wanted ?? 0) : target.replicas,
      ready: status?.ready ?? 0,
      upToDate: isCurrent ? status.upToDate : 0,
      completed: status?.completed ?? 0,
    },
    ports: [
      ...ingress.ports.map((port) => ({ ...port, protocol: "tcp" as const, mode: "ingress" as const })),
      ...template.hostPorts.map((port) => ({ ...port, mode: "host" as const })),
    ],
    routes: ingress.routes.map((route) => ({
      host: route.host,
      path: route.path,
      target: route.target,
      tls: route.tls !== undefined,
    })),
    reasons: state === "on-hold" ? [ON_HOLD] : (status?.reasons ?? []),
  };
}

export async function storedServices(store: Store, stack?: string): Promise<model.Service[]> {
  const all = await store.documents.list(services);
  return all.filter((service) => stack === undefined || service.stack === stack).toSorted(byName);
}

export async function storedService(store: Store, name: string): Promise<model.Service> {
  const service = await store.documents.get(services, name);
  if (!service) throw new RefusedError("not-found", `There is no service ${name}. List them with: baton ls`);
  return service;
}
