import type { Mount } from "@baton/core";
import { refused } from "../errors.ts";

type Bind = Extract<Mount, { type: "bind" }>;
type Volume = Extract<Mount, { type: "volume" }>;

/** Only the engine's older, colon-separated form creates a missing host path or relabels one. */
const needsOldForm = ({ source, target, createHostPath, selinux }: Bind): boolean =>
  selinux !== undefined || (createHostPath === true && !`${source}${target}`.includes(":"));

function oldForm({ source, target, readOnly, selinux, propagation }: Bind): string {
  return `${source}:${target}:${[readOnly ? "ro" : "rw", selinux, propagation].filter(Boolean).join(",")}`;
}

function bindMount({ source, target, readOnly, propagation }: Bind): object {
  const BindOptions = propagation ? { Propagation: propagation } : undefined;
  return { Type: "bind", Source: source, Target: target, ReadOnly: readOnly, BindOptions };
}

/** If the volume does not exist, the engine creates it with these options. */
function volumeMount(volume: Volume, api: number): object {
  if (volume.subpath && api < 45) {
    throw refused(`The subpath of the volume at ${volume.target} needs Docker 26 or later. Upgrade the node's engine.`);
  }
  const { driver, driverOptions } = volume;
  return {
    Type: "volume",
    Source: volume.source,
    Target: volume.target,
    ReadOnly: volume.readOnly,
    VolumeOptions: {
      NoCopy: volume.noCopy,
      Subpath: volume.subpath,
      Labels: volume.labels,
      DriverConfig: driver || driverOptions ? { Name: driver ?? "local", Options: driverOptions } : undefined,
    },
  };
}

export interface MountSettings {
  Binds: string[];
  Mounts: object[];
  Tmpfs: Record<string, string>;
}

export function mountSettings(mounts: Mount[], api: number): MountSettings {
  const settings: MountSettings = { Binds: [], Mounts: [], Tmpfs: {} };
  for (const mount of mounts) {
    if (mount.type === "tmpfs") settings.Tmpfs[mount.target] = mount.options ?? "";
    else if (mount.type === "volume") settings.Mounts.push(volumeMount(mount, api));
    else if (needsOldForm(mount)) settings.Binds.push(oldForm(mount));
    else settings.Mounts.push(bindMount(mount));
  }
  return settings;
}
