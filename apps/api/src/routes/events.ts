import { StackName } from "@baton/core";
import { z } from "zod";
import { visible } from "../http/access.ts";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { Cursor, Seconds } from "../schemas/parameters.ts";
import { EventPage } from "../schemas/resources.ts";
import { AllEvents, stackEvents } from "../views/events.ts";

export function addEventRoutes(routing: Routing): void {
  const { store, watcher } = routing;
  const allEvents = new AllEvents(store);

  addRoute(routing, {
    path: "/v1/events",
    operationId: "listEvents",
    summary: "List or follow events",
    query: z.object({
      stack: StackName.optional(),
      after: Cursor.default("0").describe("A `cursor`, or milliseconds since 1970."),
      wait: Seconds.default(0).describe("If there is none yet, wait up to this many seconds for one."),
    }),
    answer: json(EventPage, "The oldest first."),
    handle: ({ stack, after, wait }, context) => {
      const read = async (): Promise<EventPage> => {
        const { events, cursor } = await (stack ? stackEvents(store, stack, after) : allEvents.read(after));
        return { events: visible(context, events), cursor };
      };
      return watcher.until(context, wait, read, ({ events }) => events.length > 0);
    },
  });
}
