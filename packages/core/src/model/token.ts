import { z } from "zod";
import { ShortName, StackName } from "./basics.ts";

export const TokenName = ShortName;
export const tokenRoles = ["admin", "read", "deploy"] as const;
export type TokenRole = (typeof tokenRoles)[number];

const plainGrants = ["privileged", "host-namespaces", "devices", "drivers", "addresses"] as const;
const namedGrants = ["bind", "capability", "volume", "network", "secret", "route", "port"] as const;

/** Something that a deploy token may do only if it was given it. */
export type Permission = (typeof plainGrants)[number] | `${(typeof namedGrants)[number]}:${string}`;

/** A permission, whose value may begin or end with `*`. */
export const Grant = z
  .string()
  .max(300)
  .regex(
    new RegExp(`^(${plainGrants.join("|")}|(${namedGrants.join("|")}):(\\*|\\*[^*\\p{Cc}]+|[^*\\p{Cc}]+\\*?))$`, "u"),
    `expected ${plainGrants.join(", ")}, or KIND:VALUE with one of the kinds ${namedGrants.join(", ")}`,
  );

/** A stack's name, in which one `*` may stand for any text. */
export const StackPattern = z
  .string()
  .refine(
    (pattern) => StackName.safeParse(pattern.replace("*", "x")).success,
    "expected a stack's name, or a pattern with one '*' such as pr-*",
  );

export const matchesStack = (patterns: string[], stack: string): boolean =>
  patterns.some((pattern) => {
    const [start = "", end] = pattern.split("*");
    return end === undefined ? stack === start : stack.startsWith(start) && stack.slice(start.length).endsWith(end);
  });

export interface Token {
  name: string;
  role: TokenRole;
  /** Names or patterns. For the role `deploy`, as are `grants`. */
  stacks: string[];
  grants: string[];
  /** SHA-256 of the token itself, which is never stored. */
  hash: string;
  createdAt: number;
  expiresAt?: number;
}

export interface TokenRestrictions {
  grants: string[];
  /** The ports on which Baton itself listens. */
  reservedPorts: number[];
}

/** Who asked for a change. */
export interface Author {
  token: string;
  /** Unset for an admin. */
  confinement?: TokenRestrictions;
  /** The stacks that a deploy token may see. */
  stacks?: string[];
}

/** Whether a message to `author` may name another stack or its services. */
export const maySeeStack = (author: Author | undefined, stack: string): boolean =>
  !author?.confinement || matchesStack(author.stacks ?? [], stack);

/** The names that a stack has used under its own prefix. They are kept after `rm`, because its volumes are. */
export interface OwnedNames {
  stack: string;
  volume: string[];
  network: string[];
  service: string[];
  /** Volumes and networks that were declared with a driver or its options. The engine keeps those under the name. */
  withDriver: string[];
}
