// Servers read a path or a host in many ways, and none of them may lead past a password.
import { isPlain, unescaped } from "./paths.ts";
import type { Route } from "./route.ts";
import { Router, type Rule } from "./router.ts";

/** No honest path has more, and each costs a lookup. */
const MAX_READINGS = 32;
const DOT_SEGMENT = /\/\.\.?(?:\/|$)/;
const ODD_NAME = /[^\w.-]|\.$/;

const withoutParameters = (path: string): string => path.replace(/;[^/]*/g, "");

/** What servers do to a path before they route it. Any of them may be left out. */
const liberties: ((path: string) => string)[] = [
  withoutParameters,
  unescaped,
  unescaped,
  (path) => path.replace(/[#?].*/s, ""),
  (path) => path.replaceAll("\\", "/"),
  withoutParameters,
  (path) => path.replace(/^\/\/+[^/]*\/?/, "/"),
  (path) => path.replace(/\/\/+/g, "/"),
];

/** Nothing, if there is no telling where it leads. */
function readingsOf(path: string): string[] | undefined {
  let readings = [path];
  if (isPlain(path)) return readings;
  for (const liberty of liberties) {
    readings = [...new Set([...readings, ...readings.map(liberty)])];
    if (readings.length > MAX_READINGS) return undefined;
  }
  return readings.some((reading) => DOT_SEGMENT.test(reading)) ? undefined : readings;
}

function laxName(name: string): string {
  if (!ODD_NAME.test(name)) return name;
  const labels = unescaped(name)
    .toLowerCase()
    .replace(/[^\w.-].*/s, "")
    .split(".");
  return labels.filter(Boolean).join(".");
}

/** Finds the requests that the edge would serve by one route, and a task could take for a guarded other. */
export class Guards {
  readonly #hosts = new Router<true>();
  /** Every route, in lower case. */
  readonly #lax = new Router<Route>();
  readonly #isEmpty: boolean;

  constructor(routes: [Rule, Route][]) {
    const guarded = routes.filter(([, { guard }]) => guard);
    this.#isEmpty = guarded.length === 0;
    if (this.#isEmpty) return;
    for (const [{ host }] of guarded) this.#hosts.add({ host, path: "/", match: "prefix" }, true);
    // The guarded come last, so that they win where two read alike.
    for (const [{ host, path, match }, route] of [...routes.filter(([, { guard }]) => !guard), ...guarded]) {
      const endings = route.guard && match === "exact" && !path.endsWith("/") ? ["", "/"] : [""];
      for (const spelling of [path, unescaped(path)])
        for (const ending of endings) this.#lax.add({ host, path: spelling.toLowerCase() + ending, match }, route);
    }
  }

  /** `route` is the one that matches `name` and `path`, which is normal. */
  isEvaded(route: Route, name: string, path: string): boolean {
    if (this.#isEmpty || route.isClosed) return false;
    const host = laxName(name);
    if (!this.#hosts.find(host, "/")) return false;
    const rejoined = route.rejoined(path);
    return this.#misleads(route, host, path) || (rejoined !== path && this.#misleads(route, host, rejoined));
  }

  #misleads(route: Route, host: string, path: string): boolean {
    const readings = readingsOf(path);
    if (!readings) return true;
    return readings.some((reading) => {
      const guard = this.#lax.find(host, reading.toLowerCase())?.guard;
      return guard !== undefined && guard !== route.guard;
    });
  }
}
