import type * as model from "@baton/core";
import { RefusedError, rollbackTarget, serviceName } from "@baton/core";
import { releasesOf, stacks, type Store } from "@baton/store";
import type { Release } from "../schemas/resources.ts";
import { byName, timeOf } from "./basics.ts";
import { differencesOf } from "./differences.ts";
import type { StackFacts } from "./health.ts";
import { storedServices } from "./service.ts";

export async function storedStack(store: Store, name: string): Promise<model.Stack> {
  const stack = await store.documents.get(stacks, name);
  if (!stack) throw new RefusedError("no-such-stack", { name, isLookup: true });
  return stack;
}

/** Reads the cached listing, because a release contains its whole stack and clients poll it often. */
export async function storedRelease(store: Store, stack: string, number: number): Promise<model.Release | undefined> {
  return (await store.documents.listVersioned(releasesOf(stack))).documents.get(`${number}`);
}

export async function viewStack(store: Store, stack: model.Stack): Promise<StackFacts> {
  const { documents: releases } = await store.documents.listVersioned(releasesOf(stack.name));
  const release = releases.get(`${stack.release}`);
  const services = await storedServices(store, stack.name);
  const isOnHold = stack.generation !== store.connection.generation;
  const onHoldState = stack.restored?.state === "comparing" ? "restoring" : "on-hold";
  return {
    name: stack.name,
    release: stack.release,
    lastGoodRelease: stack.lastGood,
    rollbackRelease: rollbackTarget([...releases.values()], services)?.number,
    state: isOnHold ? onHoldState : stack.removing || !release ? "removing" : release.state,
    reason: isOnHold && stack.restored?.state === "held" ? stack.restored.reason : undefined,
    expiresAt: timeOf(stack.expiry?.at),
    services: services.map(({ name }) => name),
  };
}

function summaryOf({ cause, restores }: model.Release, { services }: Release["differences"]): string {
  if (restores !== undefined) return `rollback to ${restores}`;
  return cause === "update" && services.some(({ change }) => change === "restarted") ? "restart" : cause;
}

/** `all` are the releases of its stack. */
export function viewRelease(release: model.Release, all: model.Release[]): Release {
  const differences = differencesOf(release, all);
  const services = Object.entries(release.services).map(([short, { template, mode }]) => ({
    name: serviceName(release.stack, short),
    image: template.image,
    pinnedImage: template.pinnedImage,
    replicas: mode === "global" ? undefined : release.replicas[short],
  }));
  const { stack, number, cause, restores, token, state, reason, notes } = release;
  const times = { createdAt: timeOf(release.createdAt), endedAt: timeOf(release.endedAt) };
  return {
    stack,
    number,
    cause,
    summary: summaryOf(release, differences),
    differences,
    restores,
    token,
    state,
    reason,
    notes,
    services: services.toSorted(byName),
    ...times,
  };
}
