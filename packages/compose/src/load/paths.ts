import { homedir } from "node:os";
import { isAbsolute, join, posix, resolve } from "node:path";
import { mapValues } from "../records.ts";
import type { ComposeFile } from "../schema/file.ts";
import { isWindowsPath } from "../schema/mounts.ts";
import type { Service } from "../schema/service.ts";

export function absolutePath(path: string, folder: string, home: string = homedir()): string {
  if (path.startsWith("~")) return join(home, path.slice(1));
  return isAbsolute(path) || isWindowsPath(path) ? path : resolve(folder, path);
}

type Resolve = (path: string) => string;

export const isRemote = (context: string): boolean => /^([a-z][a-z\d+.-]*:\/\/|git@|github\.com\/)/i.test(context);

const cleanTarget = (target: string): string => posix.normalize(target).replace(/(?<=.)\/$/, "");

function resolveInBuild(build: NonNullable<Service["build"]>, absolute: Resolve): void {
  if (build.context !== undefined && !isRemote(build.context)) build.context = absolute(build.context);
  build.additional_contexts &&= mapValues(build.additional_contexts, (context) =>
    isRemote(context) || context.startsWith("service:") ? context : absolute(context),
  );
  build.ssh &&= mapValues(build.ssh, (paths) => paths && paths.split(",").map(absolute).join(","));
}

/** Such a source is the project's own file or folder. Any other is a path on the node. */
const isProjectPath = (source: string): boolean => !/^[/~]|\{\{/.test(source) && !isWindowsPath(source);

function resolveInService(service: Service, absolute: Resolve, projectPaths: Set<string>): void {
  if (service.build) resolveInBuild(service.build, absolute);
  for (const file of service.env_file ?? []) file.path = absolute(file.path);
  service.label_file &&= service.label_file.map(absolute);
  for (const volume of service.volumes ?? []) {
    if (volume.type === "bind" && volume.source) {
      if (isProjectPath(volume.source)) projectPaths.add(absolute(volume.source));
      volume.source = absolute(volume.source);
    }
    volume.target &&= cleanTarget(volume.target);
  }
}

/** Makes a file's host paths absolute, in place, because after merging it is no longer known which file gave them. */
export function resolvePaths(file: ComposeFile, absolute: Resolve, projectPaths: Set<string>): void {
  for (const service of Object.values(file.services ?? {})) resolveInService(service, absolute, projectPaths);
  for (const source of [...Object.values(file.secrets ?? {}), ...Object.values(file.configs ?? {})])
    source.file &&= absolute(source.file);
  for (const { driver, driver_opts: options } of Object.values(file.volumes ?? {}))
    if (driver === "local" && options?.o === "bind" && options.device) options.device = absolute(options.device);
}
