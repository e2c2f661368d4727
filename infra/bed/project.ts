// A project folder, and a `docker` command for the CLI to build it with.
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { currentDocker, defaultEngineKind } from "./docker-versions.ts";
import { memoize, scratchFolder } from "./scope.ts";

/** Settings under which `docker` is the current Docker's command. It uses buildx, or on the system's engine the legacy builder. */
export const dockerCommand = memoize((): NodeJS.ProcessEnv => {
  const folder = scratchFolder("docker");
  mkdirSync(join(folder, "cli-plugins"));
  symlinkSync(join(currentDocker, "docker-buildx"), join(folder, "cli-plugins/docker-buildx"));
  return {
    PATH: `${currentDocker}:${process.env.PATH}`,
    DOCKER_CONFIG: folder,
    DOCKER_BUILDKIT: defaultEngineKind() === "system" ? "0" : undefined,
  };
});

export class ProjectFolder {
  readonly path = scratchFolder("project");
  readonly composeFile = join(this.path, "compose.yaml");

  /** By relative path. An object is written as YAML. */
  write(files: Record<string, string | Uint8Array | object>): this {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.path, path)), { recursive: true });
      const isBytes = typeof content === "string" || content instanceof Uint8Array;
      writeFileSync(join(this.path, path), isBytes ? content : stringify(content));
    }
    return this;
  }
}
