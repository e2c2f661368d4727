import type * as model from "@baton/core";
import type { Store } from "@baton/store";
import type { Service, Stack } from "../schemas/resources.ts";
import { failedRelease, judgeStack } from "./health.ts";
import { storedRelease, viewStack } from "./stacks.ts";

/** Stacks with their health. `services` must include all of theirs. */
export const viewStacks = (store: Store, stacks: model.Stack[], services: Service[]): Promise<Stack[]> =>
  Promise.all(
    stacks.map(async (stack) => {
      const facts = await viewStack(store, stack);
      const failed = stack.removing
        ? undefined
        : failedRelease(stack, await storedRelease(store, stack.name, stack.release));
      const own = services.filter((service) => service.stack === stack.name);
      return { ...facts, health: judgeStack(facts, own, failed) };
    }),
  );
