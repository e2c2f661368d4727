import { RefusedError } from "@baton/core";
import { releasesOf, stacks } from "@baton/store";
import { z } from "zod";
import { maySee } from "../http/access.ts";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { ReleasePath, StackPath } from "../schemas/parameters.ts";
import { Release, Stack } from "../schemas/resources.ts";
import { byName } from "../views/basics.ts";
import { listServices } from "../views/services.ts";
import { viewStacks } from "../views/stack-list.ts";
import { storedRelease, storedStack, viewRelease } from "../views/stacks.ts";

export function addStackRoutes(routing: Routing): void {
  const { store } = routing;
  addRoute(routing, {
    path: "/v1/stacks",
    operationId: "listStacks",
    summary: "List the stacks",
    answer: json(z.array(Stack), "By name."),
    watch: true,
    handle: async (_input, context) => {
      const all = (await store.documents.list(stacks)).filter(({ name }) => maySee(context.get("caller"), name));
      return viewStacks(store, all.toSorted(byName), await listServices(store));
    },
  });

  addRoute(routing, {
    path: "/v1/stacks/{stack}",
    operationId: "getStack",
    summary: "Show a stack",
    params: StackPath,
    answer: json(Stack, "The stack."),
    handle: async ({ stack }) =>
      (await viewStacks(store, [await storedStack(store, stack)], await listServices(store, stack)))[0]!,
  });

  addRoute(routing, {
    path: "/v1/stacks/{stack}/releases",
    operationId: "listReleases",
    summary: "List a stack's releases",
    params: StackPath,
    answer: json(z.array(Release), "The newest first."),
    handle: async ({ stack }) => {
      await storedStack(store, stack);
      const all = await store.documents.list(releasesOf(stack));
      return all.toSorted((a, b) => b.number - a.number).map((release) => viewRelease(release, all));
    },
  });

  addRoute(routing, {
    path: "/v1/stacks/{stack}/releases/{release}",
    operationId: "getRelease",
    summary: "Show a release",
    params: ReleasePath,
    answer: json(Release, "The release."),
    handle: async ({ stack, release }) => {
      await storedStack(store, stack);
      const found = await storedRelease(store, stack, release);
      if (!found) throw new RefusedError("no-such-release", { stack, release });
      return viewRelease(found, await store.documents.list(releasesOf(stack)));
    },
  });
}
