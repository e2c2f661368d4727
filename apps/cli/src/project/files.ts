// Reads a project's file or folder into the one layer that is shipped for it.
import { createHash, type Hash } from "node:crypto";
import { createReadStream, lstatSync, readdirSync, readlinkSync, realpathSync, type Stats, statSync } from "node:fs";
import { join, posix } from "node:path";
import { byteSize, entryProblem, FILES_ROOT, shippingLimits, SINGLE_FILE } from "@baton/core";
import { type TarEntry, writeTar } from "@baton/engine/archive";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "../cli-error.ts";
import { type Cargo, gzipped } from "./cargo.ts";
import type { Ignored } from "./git-ignore.ts";

export interface Entry {
  /** Within the shipped folder. The folder itself has "". */
  path: string;
  type: "file" | "directory" | "symlink";
  mode: number;
  size: number;
  mtime: Date;
  linkname?: string;
  /** Where a file's bytes are. */
  source?: string;
}

export interface Listing {
  kind: "file" | "folder";
  entries: Entry[];
}

export interface ListOptions {
  ignored?: Ignored;
  /** Folders within it that are listed empty, since their content is shipped by itself. */
  emptied?: string[];
  /** Folders that must be in it, since they are mounted from it. */
  required?: string[];
}

const folderAt = (path: string): Entry => ({ path, type: "directory", mode: 0o755, size: 0, mtime: new Date() });

function entryOf(path: string, source: string, stats: Stats): Entry | undefined {
  const { mtime, size } = stats;
  const mode = stats.mode & 0o7777;
  if (stats.isDirectory()) return { path, type: "directory", mode, size: 0, mtime };
  // A link's own mode means nothing, and differs between systems.
  if (stats.isSymbolicLink())
    return { path, type: "symlink", mode: 0o777, size: 0, mtime, linkname: readlinkSync(source) };
  return stats.isFile() ? { path, type: "file", mode, size, mtime, source } : undefined;
}

const unreadable =
  (name: string) =>
  (error: unknown): never => {
    const { code, path } = error as NodeJS.ErrnoException;
    throw code
      ? new CliError(`${name} cannot be shipped: ${path ?? "a file"} cannot be read (${systemReason(code)}).`, 2)
      : error;
  };

/** `name` is how the user knows it. A source that does not exist is an empty folder. Sockets, devices and .git are left out. */
export function listFiles(name: string, source: string, options: ListOptions = {}): Listing {
  try {
    return list(name, source, options);
  } catch (error) {
    return unreadable(name)(error);
  }
}

/** A local database's folder often belongs to its container's user. That is no error if git ignores all that is in it. */
function namesIn(folder: string, ignored: Ignored | undefined): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (ignored?.([join(folder, "any-file")]).size) return [];
    throw error;
  }
}

function list(name: string, source: string, { ignored, emptied = [], required = [] }: ListOptions): Listing {
  const stats = statSync(source, { throwIfNoEntry: false });
  const entries = new Map([["", (stats?.isDirectory() && entryOf("", source, stats)) || folderAt("")]]);
  let bytes = 0;
  const add = (entry: Entry): void => {
    const problem = entryProblem(entry.path, entry.linkname);
    if (problem) throw new CliError(`${name} cannot be shipped: ${entry.path} ${problem}.`, 2, "Remove or replace it.");
    entries.set(entry.path, entry);
    const excess =
      (entries.size > shippingLimits.files + 1 && `${shippingLimits.files} files`) ||
      ((bytes += entry.size) > shippingLimits.filesBytes && byteSize(shippingLimits.filesBytes));
    if (excess)
      throw new CliError(
        `${name} is over the limit of ${excess} for a bind.`,
        2,
        "Put it in the image, or in a volume.",
      );
  };
  if (stats && !stats.isDirectory()) {
    const file = entryOf(SINGLE_FILE, realpathSync(source), stats);
    if (!file)
      throw new CliError(
        `${name} cannot be shipped: it is neither a file nor a folder.`,
        2,
        "Give its absolute path on the node.",
      );
    add(ignored?.([source]).size ? { ...file, size: 0, source: undefined } : file);
    return { kind: "file", entries: [...entries.values()] };
  }
  // Level by level, so that git is asked once for each, and nothing that it ignores is read.
  for (let level = stats ? [""] : []; level.length > 0;) {
    const paths = level.flatMap((folder) =>
      namesIn(join(source, folder), ignored).flatMap((one) => (one === ".git" ? [] : posix.join(folder, one))),
    );
    const skipped = paths.length > 0 ? ignored?.(paths.map((path) => join(source, path))) : undefined;
    level = [];
    for (const path of paths) {
      const at = join(source, path);
      const entry = skipped?.has(at) ? undefined : entryOf(path, at, lstatSync(at));
      if (entry) add(entry);
      if (entry?.type === "directory" && !emptied.includes(path)) level.push(path);
    }
  }
  for (const path of required)
    for (let folder = path; folder !== "." && !entries.has(folder); folder = posix.dirname(folder))
      add(folderAt(folder));
  return { kind: "folder", entries: [...entries.values()].toSorted((a, b) => (a.path < b.path ? -1 : 1)) };
}

const changed = (name: string): CliError =>
  new CliError(`${name} changed while it was being read.`, 1, "Deploy again.");

/** Feeds `hash` with all but the times, so that a new checkout of the same files is no change. */
async function* tarEntries(name: string, { entries }: Listing, hash: Hash): AsyncGenerator<TarEntry> {
  async function* contentOf({ source, size }: Entry): AsyncGenerator<Buffer> {
    let left = size;
    try {
      for await (const chunk of source && size > 0 ? (createReadStream(source) as AsyncIterable<Buffer>) : []) {
        if ((left -= chunk.length) < 0) break;
        hash.update(chunk);
        yield chunk;
      }
    } catch (error) {
      unreadable(name)(error);
    }
    if (left !== 0) throw changed(name);
  }
  for (const entry of entries) {
    const { path, type, mode, size, mtime, linkname } = entry;
    hash.update(JSON.stringify([path, type, mode, size, linkname]));
    // The times are shipped, since web servers make their ETags from them.
    yield {
      header: { name: posix.join(FILES_ROOT, path), type, mode, size, mtime, linkname },
      content: contentOf(entry),
    };
  }
}

/** Reads the files once for their digest, and again only if a node lacks them. */
export async function filesCargo(name: string, listing: Listing): Promise<Cargo> {
  const hash = createHash("sha256");
  for await (const { content } of tarEntries(name, listing, hash)) for await (const _chunk of content!);
  const digest = hash.digest("hex");
  return {
    kind: listing.kind,
    name,
    digest,
    variants: [],
    async export(_variant, _base, spool) {
      const [again, tarHash] = [createHash("sha256"), createHash("sha256")];
      async function* archive(): AsyncGenerator<Buffer> {
        for await (const chunk of writeTar(tarEntries(name, listing, again))) {
          tarHash.update(chunk);
          yield chunk;
        }
      }
      const blob = await gzipped(archive(), spool);
      if (again.digest("hex") !== digest) throw changed(name);
      return { config: Buffer.of(), layers: [{ ...blob, diffId: `sha256:${tarHash.digest("hex")}` }] };
    },
  };
}
