import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { CliError } from "../cli-error.ts";

export const isWithin = (folder: string, path: string): boolean => path.startsWith(folder.replace(/\/?$/, "/"));

/** Returns those of the absolute paths that git ignores. */
export type Ignored = (paths: string[]) => Set<string>;

const folderToAskIn = (project: string, source: string): string =>
  isWithin(project, source) || project === source ? project : dirname(source);

/** The first link on the way down from `folder` to `path`, which may be `path` itself. */
function firstLink(folder: string, path: string): string | undefined {
  if (path === folder) return undefined;
  return firstLink(folder, dirname(path)) ?? (lstatSync(path).isSymbolicLink() ? path : undefined);
}

/** Gives `use` a way to ask what git ignores of `source`, a file or folder that `project` mounts. */
export function withGitIgnore<Result>(project: string, source: string, use: (ignored: Ignored) => Result): Result {
  const cwd = folderToAskIn(project, source);
  const link = existsSync(source) ? firstLink(cwd, source) : undefined;
  if (!link) return askGit(cwd, source, use);
  // git refuses a path that goes through a link, so it is asked about the link, and then about where that leads.
  if (askGit(cwd, source, (ignored) => ignored([link]).size > 0)) return use((paths) => new Set(paths));
  const real = realpathSync(source);
  const resolved = (path: string): string => join(real, relative(source, path));
  return askGit(folderToAskIn(realpathSync(project), real), real, (ignored) =>
    use((paths) => {
      const found = ignored(paths.map(resolved));
      return new Set(paths.filter((path) => found.has(resolved(path))));
    }),
  );
}

/** Asks git itself, so that all its rules apply. A project that is no repository still has its .gitignore files. */
function askGit<Result>(cwd: string, source: string, use: (ignored: Ignored) => Result): Result {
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
