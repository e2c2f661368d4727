import { homedir } from "node:os";
import { isAbsolute, join, posix, resolve } from "node:path";
import type { ComposeFile } from "../schema/file.ts";
import { isWindowsPath } from "../schema/mounts.ts";
import type { Service } from "../schema/service.ts";

export function absolutePath(path: string, folder: string, home: string = homedir()): string {
  if (path.startsWith("~")) return join(home, path.slice(1));
  return isAbsolute(path) || isWindowsPath(path) ? path : resolve(folder, path);
}

type Resolve = (path: string) => string;

const isRemote = (context: string): boolean => /^([a-z][a-z\d+.-]*:\/\/|git@|github\.com\/)/i.test(context);

const cleanTarget = (target: string): string => posix.normalize(target).replace(/(?<=.)\/$/, "");

function resolveInService(service: Service, absolute: Resolve): void {
  if (service.build?.context !== undefined && !isRemote(service.build.context))
    service.build.context = absolute(service.build.context);
  for (const file of service.env_file ?? []) file.path = absolute(file.path);
  service.label_file &&= service.label_file.map(absolute);
  for (const volume of service.volumes ?? []) {
    if (volume.type === "bind" && volume.source) volume.source = absolute(volume.source);
    volume.target &&= cleanTarget(volume.target);
  }
}

/** Makes a file's host paths absolute, in place, because after merging it is no longer known which file gave them. */
export function resolvePaths(file: ComposeFile, absolute: Resolve): void {
  for (const service of Object.values(file.services ?? {})) resolveInService(service, absolute);
  for (const source of [...Object.values(file.secrets ?? {}), ...Object.values(file.configs ?? {})])
    source.file &&= absolute(source.file);
  for (const { driver, driver_opts: options } of Object.values(file.volumes ?? {}))
    if (driver === "local" && options?.o === "bind" && options.device) options.device = absolute(options.device);
}
