import { ApiError, type Client, NoAnswerError } from "@baton/api/client";
import type { Constraint } from "@baton/core";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { asCliError } from "../api/failures.ts";
import { CliError } from "../cli-error.ts";
import { addFileOptions, type FileOptions, withProject } from "../stack-files.ts";
import { print, warn } from "../terminal/output.ts";
import { withExamples } from "./usage.ts";

/** The nodes are the same for every stack, but a deploy token may ask only about its own. */
async function platformsOfNodes(client: Client, project: string, placements: Constraint[][]): Promise<string[][]> {
  try {
    const [stack = project] = (await client.whoami()).stacks;
    return (await client.destination(stack.replace("*", "x").replace(/[^\w.-]/g, "-"), { placements })).platforms;
  } catch (error) {
    if (!(error instanceof ApiError || error instanceof NoAnswerError)) throw error;
    warn(`Building for this machine's platform, since those of the nodes are unknown. ${asCliError(error)!.message}`);
    return [];
  }
}

export function addBuildCommand(program: Command): void {
  const command = program
    .command("build")
    .description("build the services' images for the nodes' platforms, and ship nothing")
    .argument("[service...]", "a service's name in the file (default: all that have a build)");
  addFileOptions(command).action(async (names: string[], options: FileOptions) => {
    const { name, builds, services } = await withProject(undefined, options, process.env, (project, compose) => {
      const read = { name: project.model.name, builds: compose.buildsOf(project), ...compose.toStackSpec(project) };
      for (const warning of project.report.warnings) warn(warning);
      return read;
    });
    const known = builds.map(({ service }) => service);
    const unknown = names.find((one) => !known.includes(one));
    if (unknown !== undefined)
      throw new CliError(
        `The file has no service ${unknown} with a build.`,
        2,
        known.length > 0 ? `Name one of: ${known.join(", ")}` : undefined,
      );
    const chosen = builds.filter(({ service }) => names.length === 0 || names.includes(service));
    if (chosen.length === 0) return print("No service has a build.");

    const { buildImages } = await import("../project/build.ts");
    const { platformsToBuild } = await import("../project/platforms.ts");
    const placements = chosen.map(({ service }) => services[service]!.placement.constraints);
    const platforms = await platformsOfNodes(connect(), name.slice(0, 63), placements);
    await buildImages(
      builds,
      new Map(chosen.map((build, i) => [build, platformsToBuild(build, platforms[i] ?? []).toSorted()])),
    );
  });
  withExamples(command, "build", "build -c production.yaml web");
}
