// What belongs to the running test file: its folders, its names and what to undo when it ends.
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";

export const repository = fileURLToPath(new URL("../..", import.meta.url));

/** Whether this file has a network of its own, with private engines. If not, it has the user's engine alone. */
export const sealed = process.env.BATON_BED_CGROUP !== undefined;

/** In every name that the tests make, so that on a shared engine they clash with nothing and can be cleared away. */
export const runId = `t${randomBytes(3).toString("hex")}`;

const cleanups: (() => unknown)[] = [];
let names = 0;

export const uniqueName = (word: string): string => `${runId}-${word}${++names}`;

export function atEnd(cleanup: () => unknown): void {
  cleanups.push(cleanup);
}

export async function cleanUp(): Promise<void> {
  const errors: unknown[] = [];
  for (const cleanup of cleanups.splice(0).toReversed()) {
    await Promise.resolve()
      .then(cleanup)
      .catch((error: unknown) => errors.push(error));
  }
  if (errors.length > 0) throw new AggregateError(errors, "The test bed could not clean up");
}

export function memoize<T>(make: () => T): () => T {
  let made: { value: T } | undefined;
  return () => (made ??= { value: make() }).value;
}

/** An empty folder with a path short enough for sockets. When sealed it is in memory. */
export function scratchFolder(word = "scratch"): string {
  const folder = mkdtempSync(join(sealed ? "/run" : "/tmp", `${word}-`));
  if (!sealed) atEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Keeps the logs of this file's processes until it runs again. */
export const logFolder = memoize((): string => {
  const file = relative(repository, expect.getState().testPath ?? "unknown").replace(/\.integration\.test\.ts$/, "");
  // One file may run on several engines at once.
  const name = [...file.split("/"), process.env.BATON_TEST_DOCKER].filter(Boolean).join("-");
  const folder = join(repository, ".cache/bed", name);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  return folder;
});

export function needSealed(what: string): void {
  if (!sealed) throw new Error(`${what} needs root on Linux. Guard the test with \`runIf(sealed)\`.`);
}
