// Values that both `x-baton.routes` and Traefik's labels give to middlewares.

import { type Content, type HttpRoute, type Middleware, ServiceAddress, serviceName, StatusRange } from "@baton/core";

import type { Project } from "../load/load-project.ts";
import { filled, own, sortedEntries } from "../records.ts";
import type { Service } from "../schema/service.ts";

const USER = /^[^:\s]+:(\$2[aby]\$\d\d\$[./\w]{53}|\$(apr)?1\$[^$\s]{1,8}\$[./\w]{22}|\{SHA\}[\w+/]{27}=)$/;

export const USERS_EXPECTED = "users as NAME:HASH with bcrypt, MD5 or SHA-1 hashes";

/** An htpasswd file, or undefined unless every line is a user. */
export const usersContent = (users: string[]): Content | undefined =>
  users.length > 0 && users.every((user) => USER.test(user))
    ? { data: Buffer.from(users.join("\n")).toString("base64") }
    : undefined;

/** Reads `404` or `500-599`. */
export function statusRangeOf(text: string): StatusRange | undefined {
  const [, from, to = from] = /^(\d{3})(?:-(\d{3}))?$/.exec(text) ?? [];
  return StatusRange.safeParse({ from: Number(from), to: Number(to) }).data;
}

export const hstsValue = (seconds: number, includesSubdomains: boolean, preloads: boolean): string =>
  `max-age=${seconds}${includesSubdomains ? "; includeSubDomains" : ""}${preloads ? "; preload" : ""}`;

export const ADDRESS_EXPECTED = "an address such as http://SERVICE:PORT/PATH, whose host is a service of this stack";

/** The edge calls no other host, so that a file cannot make it reach what the stack's containers cannot. */
export function serviceAddressOf(url: string, { model }: Project): ServiceAddress | undefined {
  const [, host = "", port = "80", rest = ""] = /^http:\/\/([\w.-]+)(?::(\d+))?([/?][^#]*)?$/.exec(url) ?? [];
  const namesOf = (name: string, { container_name, networks = {} }: Service): (string | undefined)[] => [
    ...[name, serviceName(model.name, name)].flatMap((known) => [known, `tasks.${known}`]),
    container_name,
    ...Object.values(networks).flatMap((use) => use?.aliases ?? []),
  ];
  const service = own(model.services, host)
    ? host
    : sortedEntries(model.services).find(([name, one]) => namesOf(name, one).includes(host))?.[0];
  return ServiceAddress.safeParse({ service, port: Number(port), path: rest.startsWith("/") ? rest : `/${rest}` }).data;
}

export type MiddlewareFields = Pick<HttpRoute, "middlewares" | "basicAuth" | "stripPrefixes">;

/** A final password and prefix go in fields of their own, so that earlier edges go on serving such a route. */
export function middlewareFieldsOf(all: Middleware[]): MiddlewareFields {
  const rest = [...all];
  const fields: MiddlewareFields = {};
  let last = rest.at(-1);
  if (last?.kind === "strip-prefix") {
    fields.stripPrefixes = last.prefixes;
    rest.pop();
    last = rest.at(-1);
  }
  if (last?.kind === "basic-auth") {
    const { kind: _kind, ...basicAuth } = last;
    fields.basicAuth = basicAuth;
    rest.pop();
  }
  return { ...fields, middlewares: filled(rest) };
}
