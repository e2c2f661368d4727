// Rules for the files and folders that a stack mounts from its project.
import { digest } from "./digest.ts";
import type { Mount, Template } from "./model/template.ts";

export type ProjectMount = Extract<Mount, { type: "bind" | "volume" }> & { project: { path: string; pin: string } };

export const isProjectMount = (mount: Mount): mount is ProjectMount =>
  mount.type !== "tmpfs" && mount.project !== undefined;

export const projectMountsOf = ({ mounts }: Template): ProjectMount[] => mounts.filter(isProjectMount);

/**
 * The volume of a path that a service writes to. After the stack's name it has no `_` and only one `.`, so it is neither
 * another stack's name nor an anonymous volume's. A token cannot mount a name that ends in such a digest by itself.
 */
export function projectVolumeName(stack: string, path: string, kind: "file" | "folder"): string {
  const words = path.match(/[a-zA-Z0-9]+/g)?.join("-") ?? "project";
  return `${stack}_${words.slice(0, 60)}-${kind}.${digest(path).slice(0, 10)}`;
}

/** Why an entry of a shipped folder is refused, if it is. `path` is relative to that folder. */
export function entryProblem(path: string, linkTarget?: string): string | undefined {
  const parts = path.split("/");
  if (parts.some((part) => part === "" || part === "." || part === "..")) return "is not a path within the folder";
  if (parts.some((part) => part.startsWith(".wh."))) return "has a name that Docker reads as a deletion (.wh.)";
  if (linkTarget === undefined) return undefined;
  const steps = linkTarget.split("/").filter((step) => step !== "" && step !== ".");
  const ups = steps.lastIndexOf("..") + 1;
  // After a name, `..` may climb from wherever another link leads, so it is allowed only at the start.
  const staysInside = ups < parts.length && steps.slice(0, ups).every((step) => step === "..");
  return staysInside && !linkTarget.startsWith("/") ? undefined : `is a link that leaves the folder, to ${linkTarget}`;
}
