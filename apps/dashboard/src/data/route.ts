import { useEventValue } from "./use-event-value.ts";

export type Route = { page: "overview" } | { page: "stacks" | "services"; name: string };

export const linkTo = (page: "stacks" | "services", name: string): string => `#/${page}/${name}`;

/** Names have only letters, digits and `_.-`, so none needs escaping. */
function routeOf(hash: string): Route {
  const [, page, name] = /^#\/(stacks|services)\/(\w[\w.-]*)$/.exec(hash) ?? [];
  return name ? { page: page as "stacks" | "services", name } : { page: "overview" };
}

export const useRoute = (): Route => routeOf(useEventValue(window, "hashchange", () => location.hash));
