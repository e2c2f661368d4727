import { digest } from "../digest.ts";
import type { Task } from "../model/task.ts";
import type { Mount, Template } from "../model/template.ts";

/** The local driver can also mount a file server, and what is there is the same on every node. */
function isOnTheNode(mount: Mount): boolean {
  if (mount.type !== "volume") return mount.type === "bind" && !mount.readOnly;
  const isRemote = /^(nfs4?|cifs|smb3?|ceph|glusterfs)$/.test(mount.driverOptions?.type ?? "");
  return (mount.driver ?? "local") === "local" && !isRemote;
}

export const anonymousVolumePrefix = (service: string, slot: string): string => `${service}.${slot}.`;

/** The same for every task of a slot, which is how the volume passes from one to the next. */
export const anonymousVolumeName = (service: string, slot: string, path: string): string =>
  anonymousVolumePrefix(service, slot) + digest(path).slice(0, 10);

/** The volumes and host paths that tie a slot to its node. */
export function localData({ mounts }: Template, service: string, slot: string): string[] {
  return mounts.flatMap((mount) =>
    mount.type !== "tmpfs" && isOnTheNode(mount)
      ? (mount.source ?? anonymousVolumeName(service, slot, mount.target))
      : [],
  );
}

/** A host path or a templated name says nothing about where another service should run. */
export const isSharedVolume = (data: string): boolean => !data.startsWith("/") && !data.includes("{{");

/** A socket is no data, though binding one for writing is common. */
export const writesData = ({ mounts }: Template): boolean =>
  mounts.some((mount) => mount.type !== "tmpfs" && !mount.readOnly && !mount.source?.endsWith(".sock"));

/** Only a node can tell which volumes an image declares, so a task may have data that its template does not show. */
export const hasWritableData = ({ template, anonymousVolumes = [] }: Task): boolean =>
  anonymousVolumes.length > 0 || writesData(template);
