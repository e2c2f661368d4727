import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { ComposeError, type LoadOptions, loadProject, toStackSpec } from "../index.ts";

/** Files by their paths, or just the text of compose.yaml. */
export type Files = string | Record<string, string | Uint8Array>;

export function folderWith(files: Files) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "compose-")));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [path, content] of Object.entries(typeof files === "string" ? { "compose.yaml": files } : files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

export function load(files: Files, options: Partial<LoadOptions> = {}) {
  const cwd = folderWith(files);
  const project = loadProject({ cwd, env: {}, name: "shop", ...options });
  return { ...project, cwd, services: project.model.services, warnings: project.report.warnings };
}

export function convert(files: Files, options: Partial<LoadOptions> = {}) {
  const project = load(files, options);
  return { services: toStackSpec(project).services, cwd: project.cwd, warnings: project.report.warnings };
}

/** A file with the service `web`, which has these keys, in flow style, on line 2. */
export const web = (keys: string, rest = "") => `services:\n  web: { image: app, ${keys} }\n${rest}`;

/** The message that `attempt` is refused with. */
export function refusal(attempt: () => unknown) {
  try {
    attempt();
  } catch (error) {
    if (error instanceof ComposeError) return error.message;
    throw error;
  }
  throw new Error("the files were accepted");
}
