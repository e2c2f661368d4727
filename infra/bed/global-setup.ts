// Runs once before the test files, outside their sealed networks.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { TestProject } from "vitest/node";
import { downloadCurrentDocker } from "./docker-versions.ts";
import { canSeal } from "./sealing.ts";

declare module "vitest" {
  interface ProvidedContext {
    batonProgram: string;
    /** Flags for build.mjs. Benchmarks set none, so they measure the build that is shipped. */
    buildFlags?: string[];
  }
}

export async function setup(project: TestProject): Promise<() => void> {
  if (canSeal()) await downloadCurrentDocker();
  const { root } = project.config;
  // The bundle must be in the repository to find its dependencies, and each run needs its own.
  mkdirSync(join(root, ".cache"), { recursive: true });
  const folder = mkdtempSync(join(root, ".cache/dist-"));
  const { buildFlags = [] } = project.getProvidedContext();
  const build = async (): Promise<void> =>
    void (await promisify(execFile)(process.execPath, [join(root, "infra/build.mjs"), folder, ...buildFlags]));
  await build();
  project.onTestsRerun(build);
  project.provide("batonProgram", join(folder, "baton.js"));
  return () => rmSync(folder, { recursive: true, force: true });
}
