import { getSystemErrorMap } from "node:util";

/** The system's own words for a code, such as "permission denied" for EACCES. */
export const systemReason = (code = "unknown error"): string =>
  [...getSystemErrorMap().values()].find(([name]) => name === code)?.[1] ?? code;
