import { randomBytes } from "node:crypto";
import { linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const tokenPath = (dataDir: string): string => join(dataDir, "token");

/** Whether it can be sent in a header. */
export const isWellFormedToken = (token: string): boolean => /^[\x21-\x7e]+$/.test(token);

export function readTokenFile(dataDir: string): string | undefined {
  try {
    return readFileSync(tokenPath(dataDir), "utf8").trim();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** The file is written under another name and then linked, so processes that start together get the same token. */
export function ensureTokenFile(dataDir: string): string {
  const existing = readTokenFile(dataDir);
  if (existing !== undefined) return existing;
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  const draft = `${tokenPath(dataDir)}.${process.pid}`;
  writeFileSync(draft, `${randomBytes(32).toString("hex")}\n`, { mode: 0o600, flush: true });
  try {
    linkSync(draft, tokenPath(dataDir));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  } finally {
    rmSync(draft);
  }
  return readTokenFile(dataDir)!;
}
