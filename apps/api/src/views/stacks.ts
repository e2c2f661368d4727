import type * as model from "@baton/core";
import { RefusedError, rollbackTarget, serviceName } from "@baton/core";
import { releasesOf, stacks, type Store } from "@baton/store";
import type { Release, Stack } from "../schemas/resources.ts";
import { byName, timeOf } from "./basics.ts";
import { storedServices } from "./service.ts";

export async function storedStack(store: Store, name: string): Promise<model.Stack> {
  const stack = await store.documents.get(stacks, name);
  if (!stack) throw new RefusedError("no-such-stack", { name, isLookup: true });
  return stack;
}

/** Through the listing, which is kept in memory: a release holds its whole stack, and followers ask often. */
export async function storedRelease(store: Store, stack: string, number: number): Promise<model.Release | undefined> {
  return (await store.documents.listVersioned(releasesOf(stack))).documents.get(`${number}`);
}

export async function viewStack(store: Store, stack: model.Stack): Promise<Stack> {
  const { documents: releases } = await store.documents.listVersioned(releasesOf(stack.name));
  const release = releases.get(`${stack.release}`);
  const services = await storedServices(store, stack.name);
  const isOnHold = stack.generation !== store.connection.generation;
  const standstill = stack.restored?.state === "comparing" ? "restoring" : "on-hold";
  return {
    name: stack.name,
    release: stack.release,
    lastGoodRelease: stack.lastGood,
    rollbackRelease: rollbackTarget([...releases.values()], services)?.number,
    state: isOnHold ? standstill : stack.removing || !release ? "removing" : release.state,
    reason: isOnHold && stack.restored?.state === "held" ? stack.restored.reason : undefined,
    services: services.map(({ name }) => name),
  };
}

export function viewRelease(release: model.Release): Release {
  const services = Object.entries(release.services).map(([short, { template, mode }]) => ({
    name: serviceName(release.stack, short),
    image: template.image,
    pinnedImage: template.pinnedImage,
    replicas: mode === "global" ? undefined : release.replicas[short],
  }));
  return {
    stack: release.stack,
    number: release.number,
    cause: release.cause,
    restores: release.restores,
    token: release.token,
    state: release.state,
    reason: release.reason,
    notes: release.notes,
    services: services.toSorted(byName),
    createdAt: timeOf(release.createdAt),
    endedAt: timeOf(release.endedAt),
  };
}
