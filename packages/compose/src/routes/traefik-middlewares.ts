import { BasicAuth, type HttpRoute, Redirect } from "@baton/core";
import { quote } from "../problems.ts";
import { pathOf } from "./addresses.ts";
import { type LabelGroup, localName } from "./labels.ts";

export type MiddlewareSettings = Pick<HttpRoute, "plainHttp" | "redirects" | "basicAuth" | "stripPrefixes">;
type Option = (name: string) => string | undefined;

const USER = /^[^:\s]+:(\$2[aby]\$\d\d\$[./\w]{53}|\$(apr)?1\$[^$\s]{1,8}\$[./\w]{22}|\{SHA\}[\w+/]{27}=)$/;

export const listOf = (text = ""): string[] =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

export const isTrue = (text = ""): boolean => /^(true|t|1)$/i.test(text);

/** Each returns the route settings that its middleware stands for, or an error message. */
const kinds = new Map<string, { options: string[]; read(option: Option): MiddlewareSettings | string }>(
  Object.entries({
    redirectscheme: {
      options: ["scheme", "permanent", "port"],
      read: (option: Option): MiddlewareSettings | string =>
        option("scheme") === "https" ? { plainHttp: "redirect" } : "redirects to a scheme other than https",
    },
    redirectregex: {
      options: ["regex", "replacement", "permanent"],
      read(option: Option): MiddlewareSettings | string {
        const { data } = Redirect.safeParse({
          pattern: option("regex")?.replaceAll("(?P<", "(?<"),
          // Go writes a group as ${1} or ${name}.
          replacement: option("replacement")?.replace(/\$\{(\w+)\}/g, (_all, group: string) =>
            /^\d+$/.test(group) ? `$${group.padStart(2, "0")}` : `$<${group}>`,
          ),
          permanent: isTrue(option("permanent")),
        });
        const isGoOnly = /\[:\w+:\]|\\[AzpPQ]|\(\?[a-zA-Z]/.test(data?.pattern ?? "");
        return data && !isGoOnly
          ? { redirects: [data] }
          : "needs a replacement and a regex that JavaScript reads as Go does";
      },
    },
    stripprefix: {
      options: ["prefixes", "forceslash"],
      read(option: Option): MiddlewareSettings | string {
        const given = listOf(option("prefixes"));
        const stripPrefixes = given.flatMap((prefix) => pathOf(prefix) ?? []);
        return given.length > 0 && stripPrefixes.length === given.length
          ? { stripPrefixes }
          : "has a prefix that is not a plain path";
      },
    },
    basicauth: {
      options: ["users", "realm", "removeheader", "headerfield"],
      read(option: Option): MiddlewareSettings | string {
        const users = listOf(option("users"));
        if (users.length === 0 || !users.every((user) => USER.test(user)))
          return "needs users as NAME:HASH with bcrypt, MD5 or SHA-1 hashes, each $ written as $$";
        const { data } = BasicAuth.safeParse({
          users: { data: Buffer.from(users.join("\n")).toString("base64") },
          realm: option("realm") || "traefik",
          removeHeader: isTrue(option("removeheader")) || undefined,
          userHeader: option("headerfield") || undefined,
        });
        const isReserved = /^(host|content-length|transfer-encoding|connection|upgrade|te|keep-alive)$/i.test(
          data?.userHeader ?? "",
        );
        return data && !isReserved ? { basicAuth: data } : "has a realm or a header name that HTTP does not allow";
      },
    },
  }),
);

function readMiddleware(definitions: LabelGroup[]): MiddlewareSettings | string {
  const [group] = definitions;
  if (!group) return "is not defined by a label in this stack";
  if (new Set(definitions.map(({ options }) => JSON.stringify([...options]))).size > 1)
    return "is defined in two different ways";
  const keys = [...group.options.keys()];
  const name = keys[0]?.split(".")[0] ?? "";
  const kind = kinds.get(name);
  if (!kind) return `is of the kind ${quote(name)}; Baton reads ${[...kinds.keys()].join(", ")}`;
  const unknown = keys.find((key) => !kind.options.some((option) => key === `${name}.${option}`));
  return unknown
    ? `has the option ${quote(unknown)}, which Baton does not read`
    : kind.read((option) => group.options.get(`${name}.${option}`));
}

/** What a router's middlewares do together, or why Baton cannot do it. */
export function readMiddlewares(references: string[], defined: Map<string, LabelGroup[]>): MiddlewareSettings | string {
  let all: MiddlewareSettings = {};
  for (const reference of references) {
    const one = readMiddleware(defined.get(localName(reference)) ?? []);
    const subject = `its middleware ${quote(reference)}`;
    if (typeof one === "string") return `${subject} ${one}`;
    if ((one.basicAuth && all.basicAuth) || (one.stripPrefixes && all.stripPrefixes))
      return `${subject} is the second of its kind`;
    if (one.redirects && all.stripPrefixes) return `${subject} follows a stripprefix, and Baton redirects first`;
    all = { ...all, ...one, ...(one.redirects && { redirects: [...(all.redirects ?? []), ...one.redirects] }) };
  }
  return all;
}
