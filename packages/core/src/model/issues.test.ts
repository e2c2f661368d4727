import { expect, test } from "vitest";
import { z } from "zod";
import { Port, StackName } from "./basics.ts";

const byKind = z.discriminatedUnion("kind", [z.object({ kind: z.literal("a") }), z.object({ kind: z.literal("b") })]);

test.each<[string, z.ZodType, unknown]>([
  ["expected at most 65535", Port, 70_000],
  ["expected more than 0", z.number().positive(), 0],
  ["expected a whole number", Port, 1.5],
  ["expected a number", z.coerce.number(), "many"],
  ["expected text, but it is missing", z.object({ name: z.string() }), {}],
  ["expected at least 1 item", z.array(Port).min(1), []],
  ["expected at most 2 characters", z.string().max(2), "secret"],
  ["expected read, deploy or admin", z.enum(["read", "deploy", "admin"]), "secret"],
  ["expected a or b", byKind, { kind: "secret" }],
  ["expected text in base64", z.base64(), "secret!"],
  ["expected a value of the form that the manual gives", z.string().regex(/^\d+$/), "secret"],
  ['it takes no key "replica"', z.strictObject({}), { replica: 1 }],
  [
    "expected up to 63 letters, digits, '_', '.' or '-', a letter or digit first",
    z.record(StackName, Port),
    { "!": 1 },
  ],
])("a schema says: %s", (message, schema, value) => {
  expect(schema.safeParse(value).error?.issues.map((issue) => issue.message)).toEqual([message]);
});
