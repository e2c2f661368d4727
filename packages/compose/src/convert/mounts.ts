import type { Mount } from "@baton/core";
import { quote, type Report } from "../problems.ts";
import { cut, filled, own, sortedBy } from "../records.ts";
import { isWindowsPath, type ServiceVolume } from "../schema/mounts.ts";
import { choice, type ServiceContext } from "./context.ts";

function volumeMount({ source, target, read_only, volume }: ServiceVolume, { project }: ServiceContext): Mount {
  const definition = source ? own(project.model.volumes, source) : undefined;
  return {
    type: "volume",
    source: definition?.name,
    target,
    readOnly: read_only ?? false,
    noCopy: volume?.nocopy || undefined,
    subpath: volume?.subpath || undefined,
    external: definition?.external || undefined,
    driver: definition?.driver === "local" ? undefined : definition?.driver || undefined,
    driverOptions: filled(definition?.driver_opts),
    labels: filled({ ...definition?.labels, ...volume?.labels }),
  };
}

function bindMount({ source = "", target, read_only, bind }: ServiceVolume, report: Report): Mount {
  if (source === "" || isWindowsPath(source))
    report.at("source").error(`expected a path on a Linux node, not ${quote(source)}`);
  return {
    type: "bind",
    source,
    target,
    readOnly: read_only ?? false,
    createHostPath: bind?.create_host_path || undefined,
    propagation: choice(
      bind?.propagation,
      ["private", "rprivate", "shared", "rshared", "slave", "rslave"],
      report.at("bind", "propagation"),
    ),
    selinux: bind?.selinux,
  };
}

function tmpfsMount({ target, read_only, tmpfs }: ServiceVolume, report: Report): Mount {
  if (/^1?7[057][057]$/.test(String(tmpfs?.mode)))
    report.at("tmpfs", "mode").error(`a mode is octal; write 0${tmpfs?.mode}`);
  const options = [
    read_only && "ro",
    tmpfs?.size && `size=${tmpfs.size}`,
    tmpfs?.mode && `mode=${tmpfs.mode.toString(8)}`,
  ];
  return { type: "tmpfs", target, options: options.filter(Boolean).join(",") || undefined };
}

export function mountsOf(context: ServiceContext): Mount[] {
  const { service, report } = context;
  const mounts = new Map<string, Mount>();
  const add = (mount: Mount, here: Report): void => {
    if (!/^\/./.test(mount.target))
      here.error(`expected an absolute path below / in the container, not ${quote(mount.target)}`);
    if (mounts.has(mount.target)) here.error(`${quote(mount.target)} is mounted twice`);
    mounts.set(mount.target, mount);
  };
  for (const [i, volume] of (service.volumes ?? []).entries()) {
    const here = report.at("volumes", i);
    const type = choice(volume.type, ["volume", "bind", "tmpfs"], here.at("type"));
    if (type === "volume") add(volumeMount(volume, context), here);
    if (type === "bind") add(bindMount(volume, here), here);
    if (type === "tmpfs") add(tmpfsMount(volume, here), here);
    for (const other of (["volume", "bind", "tmpfs"] as const).filter((key) => key !== type && filled(volume[key])))
      here.at(other).warn(`ignored: this mount's type is ${volume.type}`);
  }
  for (const [i, entry] of (service.tmpfs ?? []).entries()) {
    const [target, options] = cut(entry, ":");
    add({ type: "tmpfs", target, options: options || undefined }, report.at("tmpfs", i));
  }
  return sortedBy([...mounts.values()], ({ target }) => target);
}
