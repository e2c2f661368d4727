import type { HttpRoute, Middleware } from "@baton/core";
import { quote, type Report } from "../problems.ts";
import type { z } from "zod";
import { flag, section, text, withShortForm } from "../schema/fields.ts";
import { hostOf, pathOf } from "./addresses.ts";
import { regexProblem } from "./patterns.ts";

export const RedirectKeys = withShortForm(
  section({ to: text, regex: text, permanent: flag }, { required: ["to"] }),
  (to) => ({ to }),
);

type Rewrite = { pattern: string; replacement: string };

const withoutFinalSlash = (path: string): string => path.replace(/\/$/, "");

/** Keeps the parts of the URL that `to` leaves out. Its path, if it has one, replaces the route's. */
function moveOf(to: string, route: Pick<HttpRoute, "host" | "path">): Rewrite | string {
  const [, scheme, name, port = "", rest] = /^(?:(?:(https?):\/\/)?([^/:*]+)(:\d{1,5})?)?(\/.*)?$/.exec(to) ?? [];
  const [host, path] = [name && hostOf(name), rest && pathOf(rest)];
  if ((name && !host) || (rest && !path) || (!name && !rest))
    return `expected a host, a path, or a URL with no query, such as https://example.com, not ${quote(to)}`;
  const prefix = withoutFinalSlash(route.path);
  const staysOnHost = host === undefined || (host === route.host && port === "");
  if (staysOnHost && (path === undefined || `${path}/`.startsWith(`${prefix}/`)))
    return 'it leads back to this route, and so would never end; to redirect only some URLs, give a "regex"';
  const from = path === undefined ? "" : prefix.replace(/[$()*+.]/g, "\\$&");
  // Without a slash of its own, the new path would make a URL such as https://example.com?a.
  const [start, end] = path === "/" ? ["/", "(?:/|$|(\\?))(.*)"] : [withoutFinalSlash(path ?? ""), "(?:$|([/?])(.*))"];
  const authority = host ? host + (port || (scheme ? "" : "${3}")) : "${2}${3}";
  return {
    pattern: `^(https?)://([^/]*?)(:\\d+)?${from}${end}`,
    replacement: `${scheme ?? "${1}"}://${authority}${start.split("$").join("$$")}\${4}\${5}`,
  };
}

export function redirectOf(
  { to, regex, permanent = true }: z.output<typeof RedirectKeys>,
  route: Pick<HttpRoute, "host" | "path">,
  report: Report,
): Middleware[] {
  const problem = regex === undefined ? undefined : regexProblem(regex);
  if (problem) report.at("regex").error(problem);
  const rewrite = regex === undefined ? moveOf(to, route) : { pattern: regex, replacement: to };
  if (typeof rewrite === "object") return [{ kind: "redirect", ...rewrite, permanent }];
  report.error(rewrite);
  return [];
}
