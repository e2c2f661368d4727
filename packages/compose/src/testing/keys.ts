import type { z } from "zod";
import { isMapping } from "../records.ts";

/** Every key that `schema` knows, down to those with no keys of their own and those that `isWhole` picks. */
export function keysOf(schema: z.ZodType, isWhole: (key: string) => boolean, path: string[] = []): string[] {
  const key = path.join(".");
  if (isWhole(key)) return [key];
  const below = (inner: z.ZodType, ...steps: string[]) => keysOf(inner, isWhole, [...path, ...steps]);
  const def = schema.def as unknown as Record<string, z.ZodType> & { type: string; shape: Record<string, z.ZodType> };
  const long = schema.meta()?.long as z.ZodType | undefined;
  if (long) return below(long);
  if (def.type === "object") return Object.entries(def.shape).flatMap(([name, inner]) => below(inner, name));
  if (def.type === "pipe") return below(def.in!.def.type === "transform" ? def.out! : def.in!);
  if (def.innerType) return below(def.innerType);
  const item = def.element ?? def.valueType;
  const keys = item ? below(item, "*") : [];
  return keys.some((inner) => inner !== `${key}.*`) ? keys : [key];
}

/** A copy of `value` without what the pattern names. */
export function withoutKey(value: unknown, pattern: string): unknown {
  const [step, ...rest] = pattern.split(".");
  if (Array.isArray(value)) return step === "*" ? value.map((item) => withoutKey(item, rest.join("."))) : value;
  if (!isMapping(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, item]) => {
      if (step !== "*" && step !== key) return [[key, item]];
      return rest.length === 0 ? [] : [[key, withoutKey(item, rest.join("."))]];
    }),
  );
}
