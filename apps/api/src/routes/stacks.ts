import { RefusedError } from "@baton/core";
import { releasesOf, stacks } from "@baton/store";
import { z } from "zod";
import { maySee } from "../http/access.ts";
import { json, problems, type Routing, unmodified } from "../http/routing.ts";
import { StackPath, WatchQuery } from "../schemas/parameters.ts";
import { Release, Stack } from "../schemas/resources.ts";
import { byName } from "../views/basics.ts";
import { storedRelease, storedStack, viewRelease, viewStack } from "../views/stacks.ts";

export function addStackRoutes({ app, store, watcher }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/stacks",
      operationId: "listStacks",
      summary: "List the stacks",
      request: { query: WatchQuery },
      responses: { 200: json(z.array(Stack), "By name."), ...unmodified, ...problems },
    },
    async (context) => {
      const read = async (): Promise<Stack[]> => {
        const all = (await store.documents.list(stacks)).filter(({ name }) => maySee(context.get("caller"), name));
        return Promise.all(all.toSorted(byName).map((stack) => viewStack(store, stack)));
      };
      return context.json(await watcher.fresh(context, context.req.valid("query").wait, read), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/stacks/{stack}",
      operationId: "getStack",
      summary: "Show a stack",
      request: { params: StackPath },
      responses: { 200: json(Stack, "The stack."), ...problems },
    },
    async (context) =>
      context.json(await viewStack(store, await storedStack(store, context.req.valid("param").stack)), 200),
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/stacks/{stack}/releases",
      operationId: "listReleases",
      summary: "List a stack's releases",
      request: { params: StackPath },
      responses: { 200: json(z.array(Release), "The newest first."), ...problems },
    },
    async (context) => {
      const { name } = await storedStack(store, context.req.valid("param").stack);
      const releases = await store.documents.list(releasesOf(name));
      return context.json(releases.toSorted((a, b) => b.number - a.number).map(viewRelease), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/stacks/{stack}/releases/{release}",
      operationId: "getRelease",
      summary: "Show a release",
      request: { params: StackPath.extend({ release: z.coerce.number().int().positive() }) },
      responses: { 200: json(Release, "The release."), ...problems },
    },
    async (context) => {
      const { stack, release: number } = context.req.valid("param");
      await storedStack(store, stack);
      const release = await storedRelease(store, stack, number);
      if (!release) throw new RefusedError("no-such-release", { stack, release: number });
      return context.json(viewRelease(release), 200);
    },
  );
}
