import { Grant, StackPattern, TokenName, tokenRoles } from "@baton/core";
import { z } from "zod";
import { named, Time } from "./basics.ts";

const MAX_LIFE_SECONDS = 10 * 365 * 86_400;

/** A grant in another form would be stored, and then match nothing. */
const UsableGrant = Grant.refine((grant) => !/^port:(?![\d*]+$|any$)/.test(grant), "expected a number, as in port:443")
  .refine((grant) => !/^bind:[^/*]/.test(grant), "expected a path from the root, as in bind:/srv/media")
  .refine(
    (grant) => !/^capability:(CAP_|.*[a-z])/.test(grant),
    "expected capitals without CAP_, as in capability:NET_ADMIN",
  )
  .refine(
    (grant) => !/^route:.*[^a-z\d_.*-]/.test(grant),
    "expected a host in lower case, as in route:shop.example.com",
  );

export const Identity = named("Identity", {
  name: z.string(),
  role: z.enum(tokenRoles),
  stacks: z.array(z.string()).describe("For the role `deploy`, as are `grants`."),
  grants: z.array(z.string()),
});
export type Identity = z.infer<typeof Identity>;

export const Token = Identity.extend({ createdAt: Time, expiresAt: Time.optional() }).meta({
  id: "Token",
});
export type Token = z.infer<typeof Token>;

export const NewToken = Token.extend({ token: z.string().describe("It is never shown again.") }).meta({
  id: "NewToken",
});
export type NewToken = z.infer<typeof NewToken>;

export const TokenRequest = z
  .strictObject({
    name: TokenName,
    role: z.enum(tokenRoles),
    stacks: z.array(StackPattern).max(100).default([]).describe("Names, or patterns with one `*` such as `pr-*`."),
    grants: z.array(UsableGrant).max(100).default([]),
    expiresInSeconds: z.int().positive().max(MAX_LIFE_SECONDS, "expected at most 10 years, or no expiry").optional(),
  })
  .refine(
    ({ role, stacks, grants }) => (role === "deploy" ? stacks.length > 0 : stacks.length + grants.length === 0),
    "expected stacks for the role deploy, and neither stacks nor grants for another",
  )
  .meta({ id: "TokenRequest" });
export type TokenRequest = z.input<typeof TokenRequest>;
