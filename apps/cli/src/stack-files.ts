import type * as Compose from "@baton/compose";
import type { StackSpec } from "@baton/core";
import type { Command } from "commander";
import { CliError } from "./cli-error.ts";
import { each } from "./commands/usage.ts";
import { readAtMost } from "./read-at-most.ts";

export interface FileOptions {
  composeFile?: string[];
  envFile?: string[];
  profile?: string[];
}

const collect = each(String);

export function addFileOptions(command: Command): Command {
  return command
    .option(
      "-c, --compose-file <file>",
      "a Compose file, or - for stdin; repeat to merge (default: compose.yaml)",
      collect,
    )
    .option("--env-file <file>", "read variables from this file instead of .env; may be repeated", collect)
    .option("--profile <name>", "also take the services of this profile; may be repeated", collect);
}

/** Loads the files and hands them to `use`. A fault in them, found by either, ends the command as bad input. */
export async function withProject<Result>(
  name: string | undefined,
  options: FileOptions,
  env: NodeJS.ProcessEnv,
  use: (project: Compose.Project, compose: typeof Compose) => Result,
): Promise<Result> {
  const compose = await import("@baton/compose");
  const { composeFile: files, envFile: envFiles, profile: profiles } = options;
  const stdin = files?.includes("-") ? await readAtMost("-", compose.readingLimits.fileBytes) : undefined;
  try {
    return use(compose.loadProject({ cwd: process.cwd(), env, name, files, stdin, envFiles, profiles }), compose);
  } catch (error) {
    throw error instanceof compose.ComposeError ? new CliError(error.message, 2) : error;
  }
}

/** A stack as its files give it, before anything is built or shipped. */
export interface StackFiles extends Pick<Compose.Project, "folder" | "projectPaths"> {
  spec: StackSpec;
  builds: Compose.Build[];
  /** Why nothing can be built. Then `builds` is empty. */
  buildProblem?: string;
  warnings: string[];
}

/** A pipeline that pushes its images first never builds here, so a fault in `build` must not stop its deploy. */
function readBuilds(project: Compose.Project, compose: typeof Compose): Pick<StackFiles, "builds" | "buildProblem"> {
  try {
    return { builds: compose.buildsOf(project) };
  } catch (error) {
    const mustBuild = Object.values(project.model.services).some(compose.isAlwaysBuilt);
    if (mustBuild || !(error instanceof compose.ComposeError)) throw error;
    return { builds: [], buildProblem: error.message };
  }
}

export function readStack(stackName: string, options: FileOptions, env: NodeJS.ProcessEnv): Promise<StackFiles> {
  return withProject(stackName, options, env, (project, compose) => {
    const [spec, builds] = [compose.toStackSpec(project), readBuilds(project, compose)];
    const { folder, projectPaths, report } = project;
    return { spec, ...builds, folder, projectPaths, warnings: report.warnings };
  });
}
