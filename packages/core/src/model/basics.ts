import { z } from "zod";
import { describeIssue } from "./issues.ts";

// Every schema of Baton's is used together with this file, so this covers them all. A schema's own message wins.
z.config({ customError: describeIssue });

export const limits = { servicesPerStack: 500, replicas: 1000, contentBytes: 1024 * 1024 } as const;

/** Times are milliseconds since 1970 on the store's clock; durations are milliseconds. */
export const Milliseconds = z.number().nonnegative();
export const Port = z.int().min(1).max(65535);
export const Strings = z.record(z.string(), z.string());

export const StackName = z
  .string()
  .regex(
    /^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,62}$/,
    "expected up to 63 letters, digits, '_', '.' or '-', a letter or digit first",
  );
export const ShortName = z
  .string()
  .regex(
    /^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,99}$/,
    "expected up to 100 letters, digits, '_', '.' or '-', a letter or digit first",
  );

export const serviceName = (stack: string, shortName: string): string => `${stack}_${shortName}`;

/**
 * Bytes that may be secret. A client sends `data` (base64) or the name of a `secret`. The API
 * encrypts the bytes and stores the spec with `blob`, a keyed digest of them.
 */
export const Content = z.union([
  z.strictObject({ data: z.base64().max(Math.ceil(limits.contentBytes / 3) * 4) }),
  z.strictObject({ secret: ShortName }),
  z.strictObject({ blob: z.string().regex(/^[0-9a-f]{64}$/) }),
]);
export type Content = z.infer<typeof Content>;

/** A point in one store's history. If that store does not know it, the store has lost writes. */
export const Position = z.object({ store: z.string(), epoch: z.string(), sequence: z.number() });
export type Position = z.infer<typeof Position>;
