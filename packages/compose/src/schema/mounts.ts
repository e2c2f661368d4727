import { z } from "zod";
import { fileMode, flag, oneOf, pairs, section, size, text, textOrNumber, withShortForm } from "./fields.ts";

const LongVolume = section(
  {
    type: oneOf("volume", "bind", "tmpfs", "image", "npipe", "cluster"),
    source: text,
    target: text,
    read_only: flag,
    consistency: text,
    bind: section({
      propagation: text,
      create_host_path: flag,
      recursive: oneOf("enabled", "disabled", "writable", "readonly"),
      selinux: oneOf("z", "Z"),
    }),
    volume: section({ labels: pairs, nocopy: flag, subpath: text }),
    tmpfs: section({ size, mode: fileMode }),
    image: section({ subpath: text }),
  },
  { required: ["type", "target"] },
);
export type ServiceVolume = z.output<typeof LongVolume>;

export const isWindowsPath = (path: string): boolean => /^([a-z]:[\\/]|\\\\)/i.test(path);

const propagations = /^r?(private|shared|slave)$/;

/** The colon after a Windows drive letter is not a separator. */
const shortVolume = /^((?:[a-z]:(?=\\|\/[^:]*:[\\/]))?[^:]+)(?::((?:[a-z]:\\)?[^:]+)(?::([^:]+))?)?$/i;

export const ignoredOptions = (short: string): string[] =>
  (shortVolume.exec(short)?.[3]?.split(",") ?? []).filter(
    (option) => !/^(ro|rw|z|Z|nocopy)$/.test(option) && !propagations.test(option),
  );

function expandShortVolume(short: string): ServiceVolume | undefined {
  const [, source, target, flags] = shortVolume.exec(short) ?? [];
  if (source === undefined) return undefined;
  if (target === undefined) return { type: "volume", target: source, volume: {} };
  const options = flags?.split(",") ?? [];
  const readOnly = options.findLast((option) => option === "ro" || option === "rw") === "ro";
  const mount = { source, target, ...(readOnly && { read_only: true }) };
  if (!/^[./~]/.test(source) && !isWindowsPath(source))
    return { type: "volume", ...mount, volume: options.includes("nocopy") ? { nocopy: true } : {} };
  const selinux = options.findLast((option) => option === "z" || option === "Z");
  const propagation = options.findLast((option) => propagations.test(option));
  return { type: "bind", ...mount, bind: { selinux, propagation, create_host_path: true } };
}

export const volumes = z.array(withShortForm(LongVolume, expandShortVolume, "[SOURCE:]TARGET[:OPTIONS]"));

const LongFileUse = section(
  { source: text, target: text, uid: textOrNumber, gid: textOrNumber, mode: fileMode },
  { required: ["source"] },
);
export type FileUse = z.output<typeof LongFileUse>;

/** A service's secrets or configs. */
export const fileUses = z.array(withShortForm(LongFileUse, (source) => ({ source })));

export const devices = z.array(
  withShortForm(
    section({ source: text, target: text, permissions: text }, { required: ["source"] }),
    (short) => {
      const [source, target, permissions = "rwm", ...excess] = short.split(":");
      return excess.length === 0 ? { source, target: target || source, permissions } : undefined;
    },
    "SOURCE[:TARGET[:PERMISSIONS]]",
  ),
);
