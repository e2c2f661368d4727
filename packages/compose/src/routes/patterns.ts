import { createRequire } from "node:module";
import { patternProblem } from "@baton/core";
import type { RE2JS } from "re2js";

/** The library is loaded here, since few files have a regex. */
export const regexProblem = (pattern: string): string | undefined =>
  patternProblem(pattern, (createRequire(import.meta.url)("re2js") as { RE2JS: typeof RE2JS }).RE2JS);
