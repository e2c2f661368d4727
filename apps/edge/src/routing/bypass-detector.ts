// Servers interpret unusual paths and hosts differently. No interpretation may bypass a route's password.
import { isPlain, unescaped } from "./paths.ts";
import type { Route } from "./route.ts";
import { Router, type Rule } from "./router.ts";

/** No legitimate path has more, and each costs a lookup. */
const MAX_INTERPRETATIONS = 32;
const DOT_SEGMENT = /\/\.\.?(?:\/|$)/;
const ODD_NAME = /[^\w.-]|\.$/;

const withoutParameters = (path: string): string => path.replace(/;[^/]*/g, "");

/** Rewrites that some servers apply to a path before routing it, in this order. A server may skip any of them. */
const rewrites: ((path: string) => string)[] = [
  withoutParameters,
  unescaped,
  unescaped,
  (path) => path.replace(/[#?].*/s, ""),
  (path) => path.replaceAll("\\", "/"),
  withoutParameters,
  (path) => path.replace(/^\/\/+[^/]*\/?/, "/"),
  (path) => path.replace(/\/\/+/g, "/"),
];

/** Every path that a server could take this one for, or undefined if there are too many or one has a dot segment. */
function interpretationsOf(path: string): string[] | undefined {
  let paths = [path];
  if (isPlain(path)) return paths;
  for (const rewrite of rewrites) {
    paths = [...new Set([...paths, ...paths.map(rewrite)])];
    if (paths.length > MAX_INTERPRETATIONS) return undefined;
  }
  return paths.some((candidate) => DOT_SEGMENT.test(candidate)) ? undefined : paths;
}

function looseName(name: string): string {
  if (!ODD_NAME.test(name)) return name;
  const labels = unescaped(name)
    .toLowerCase()
    .replace(/[^\w.-].*/s, "")
    .split(".");
  return labels.filter(Boolean).join(".");
}

/** Detects requests that match one route at the edge, but that a task could interpret as a protected route. */
export class BypassDetector {
  readonly #hosts = new Router<true>();
  /** Every route, in lower case. */
  readonly #loose = new Router<Route>();
  readonly #isEmpty: boolean;

  constructor(routes: [Rule, Route][]) {
    const protectedRoutes = routes.filter(([, { protection }]) => protection);
    this.#isEmpty = protectedRoutes.length === 0;
    if (this.#isEmpty) return;
    for (const [{ host }] of protectedRoutes) this.#hosts.add({ host, path: "/", match: "prefix" }, true);
    // Protected routes are added last, so that they win when two routes have the same loose form.
    const openRoutes = routes.filter(([, { protection }]) => !protection);
    for (const [{ host, path, match }, route] of [...openRoutes, ...protectedRoutes]) {
      const endings = route.protection && match === "exact" && !path.endsWith("/") ? ["", "/"] : [""];
      for (const spelling of [path, unescaped(path)])
        for (const ending of endings) this.#loose.add({ host, path: spelling.toLowerCase() + ending, match }, route);
    }
  }

  /** `route` is the route that matches `name` and the normalized `path`. */
  isBypass(route: Route, name: string, path: string): boolean {
    if (this.#isEmpty || route.isClosed) return false;
    const host = looseName(name);
    if (!this.#hosts.find(host, "/")) return false;
    const canonical = route.canonicalPath(path);
    if (this.#reachesProtected(route, host, path)) return true;
    return canonical !== path && this.#reachesProtected(route, host, canonical);
  }

  #reachesProtected(route: Route, host: string, path: string): boolean {
    const paths = interpretationsOf(path);
    if (!paths) return true;
    return paths.some((candidate) => {
      const protection = this.#loose.find(host, candidate.toLowerCase())?.protection;
      return protection !== undefined && protection !== route.protection;
    });
  }
}
