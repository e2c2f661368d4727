import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { CliError } from "../cli-error.ts";

export const isWithin = (folder: string, path: string): boolean => path.startsWith(folder.replace(/\/?$/, "/"));

/** Returns those of the absolute paths that git ignores. */
export type Ignored = (paths: string[]) => Set<string>;

/** Asks git itself, so that every rule of its applies. A project that is no repository still has its .gitignore files. */
export function withGitIgnore<Result>(project: string, source: string, use: (ignored: Ignored) => Result): Result {
  const cwd = isWithin(project, source) || project === source ? project : dirname(source);
  const git = (args: string[], input?: string): ReturnType<typeof spawnSync> =>
    spawnSync("git", args, { cwd, input, encoding: "utf8", maxBuffer: 2 ** 28 });
  const probe = git(["rev-parse", "--is-inside-work-tree"]);
  if (probe.error) {
    if (![cwd, source].some((folder) => existsSync(join(folder, ".gitignore")))) return use(() => new Set());
    throw new CliError(`git is needed to leave out of ${source} what .gitignore names.`, 1, "Install git.");
  }
  const scratch = probe.status === 0 ? undefined : mkdtempSync(join(tmpdir(), "baton-git-"));
  const flags = scratch ? [`--git-dir=${scratch}`, `--work-tree=${cwd}`] : [];
  const ignored: Ignored = (paths) => {
    const input = paths.map((path) => `./${relative(cwd, path)}\0`).join("");
    const check = (...more: string[]): ReturnType<typeof git> =>
      git([...flags, "check-ignore", "-z", "--stdin", ...more], input);
    const first = check();
    // With the index, git keeps the files that it tracks, but refuses a path in a submodule.
    const { status, stdout, stderr } = first.status === 128 ? check("--no-index") : first;
    if (status !== 0 && status !== 1)
      throw new CliError(`git cannot say what it ignores in ${source}: ${String(stderr).trim()}`, 1);
    return new Set(
      String(stdout)
        .split("\0")
        .filter(Boolean)
        .map((path) => join(cwd, path)),
    );
  };
  try {
    if (scratch) git(["init", "--quiet", "--bare", scratch]);
    return use(ignored);
  } finally {
    if (scratch) rmSync(scratch, { recursive: true, force: true });
  }
}
