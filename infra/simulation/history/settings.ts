import type { StoreSettings } from "@baton/store";
import type { Logger } from "pino";
import type { Process } from "../process.ts";

export const storeSettings = ({ name }: Process): StoreSettings => ({
  redisUrl: "unix:///simulated",
  dataDir: `/${name}`,
  secretKey: "the key of every simulated process",
});

/** A worker logs `err` for what it did not expect, which no fault of a history should cause. */
export function logOf({ world }: Process): Logger {
  const error = (about: { err?: Error } | string): void => {
    if (typeof about !== "string" && about.err) world.fail("error", about.err.stack ?? about.err.message);
  };
  return { info: () => {}, warn: () => {}, error } as unknown as Logger;
}
