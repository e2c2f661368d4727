import { existsSync, readFileSync } from "node:fs";
import type { Routing } from "../http/routing.ts";

/** The build puts the dashboard beside the bundle. */
const folder = new URL("dashboard/", import.meta.url);

const files = [
  ["/", "index.html", "text/html"],
  ["/assets/main.js", "main.js", "text/javascript"],
  ["/assets/main.css", "main.css", "text/css"],
  ["/assets/icon.svg", "icon.svg", "image/svg+xml"],
] as const;

const policy = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

/** A proxy passes /baton on as /, and the browser would then look for the page's files outside that path. */
function underPrefix(page: string, prefix = ""): string {
  const [, path] = /^((?:\/[\w~-][\w.~-]*)+)\/?$/.exec(prefix) ?? [];
  return path ? page.replaceAll('="assets/', `="${path}/assets/`) : page;
}

/** The files hold no data and need no token. They are read once, so an upgrade in place leaves them matching this API. */
export function addDashboardRoutes({ app }: Routing): void {
  if (!existsSync(folder)) return;
  for (const [path, name, type] of files) {
    const content = readFileSync(new URL(name, folder), "utf8");
    app.get(path, (context) =>
      context.body(path === "/" ? underPrefix(content, context.req.header("x-forwarded-prefix")) : content, 200, {
        "content-type": `${type}; charset=utf-8`,
        "content-security-policy": policy,
        "referrer-policy": "no-referrer",
      }),
    );
  }
}
