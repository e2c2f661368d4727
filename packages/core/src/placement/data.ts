import { digest } from "../digest.ts";
import type { Task } from "../model/task.ts";
import type { Mount, Template } from "../model/template.ts";

/** Sockets, and what the kernel and the system give every host. A disk under /dev, or one mounted under /run, is data. */
const hostFacilities = [
  /\.sock(et)?$/,
  /^\/(proc|sys|(usr\/)?lib\/modules|tmp\/\.X11-unix)(\/|$)/,
  /^(\/var)?\/run($|\/(?!(media|mount|desktop)(\/|$)))/,
  /^\/dev($|\/(null|zero|u?random|log|kmsg|shm|fuse|kvm|net|dri|snd)(\/|$))/,
  /^\/etc\/(localtime|timezone|hosts|hostname|resolv\.conf|machine-id)$/,
];

const segmentsOf = (path: string): string[] => path.split("/").filter((part) => part !== "" && part !== ".");

/** Whether a bind's source holds no data, though it is often mounted for writing. */
export const isHostFacility = (source: string): boolean =>
  source.startsWith("/") && hostFacilities.some((pattern) => pattern.test(`/${segmentsOf(source).join("/")}`));

export const isWritableData = (mount: Mount): boolean =>
  mount.type !== "tmpfs" && !mount.readOnly && !isHostFacility(mount.source ?? "");

/** The local driver can also mount a file server, and what is there is the same on every node. */
function isOnTheNode(mount: Mount): boolean {
  if (mount.type !== "volume") return isWritableData(mount);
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

export const writesData = ({ mounts }: Template): boolean => mounts.some(isWritableData);

/** Each named place that is written to, as a path that begins with its volume's name, or with `/` on the host. */
function writtenPlaces({ mounts }: Pick<Template, "mounts">): { source: string; path: string[] }[] {
  return mounts.filter(isWritableData).flatMap((mount) => {
    if (mount.type === "tmpfs" || mount.source === undefined) return [];
    const { source } = mount;
    if (mount.type === "bind") return { source, path: ["/", ...segmentsOf(source)] };
    const { o = "", device } = mount.driverOptions ?? {};
    const root = device && /\br?bind\b/.test(o) ? ["/", ...segmentsOf(device)] : [source];
    return { source, path: [...root, ...segmentsOf(mount.subpath ?? "")] };
  });
}

/** A volume or host path of `a` that both write to. A folder includes the folders within it. */
export function commonData(a: Pick<Template, "mounts">, b: Pick<Template, "mounts">): string | undefined {
  const others = writtenPlaces(b);
  return writtenPlaces(a).find(
    ({ source, path }) =>
      !/\{\{[^}]*\.(Service\.(Name|ID)|Task\.(Name|ID))/.test(source) &&
      others.some((other) => other.path.every((part, i) => i >= path.length || part === path[i])),
  )?.source;
}

/** What every slot writes to, as opposed to a volume that each has for itself. */
export const dataOfAllSlots = (template: Pick<Template, "mounts">): string[] =>
  writtenPlaces(template).flatMap(({ source }) => (/\{\{[^}]*\.Task\./.test(source) ? [] : source));

/** Only a node can tell which volumes an image declares, so a task may have data that its template does not show. */
export const hasWritableData = ({ template, anonymousVolumes = [] }: Task): boolean =>
  anonymousVolumes.length > 0 || writesData(template);
