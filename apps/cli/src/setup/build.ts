// The Baton that is running, with its dependencies, as an archive for a host. The host needs neither npm nor a registry.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { pack } from "tar-stream";
import { CliError } from "../cli-error.ts";

export interface Build {
  /** A digest of its files. */
  id: string;
  version: string;
  /** Contents by path. */
  files: Map<string, Buffer>;
}

export interface Manifest {
  name: string;
  version: string;
  dependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
  peerDependencies?: Record<string, string>;
  peerDependenciesMeta?: Record<string, { optional?: boolean }>;
}

const PROGRAM = "dist/baton.js";
/** Native addons are built for this machine, and all that Baton's dependencies have are optional. */
const UNNEEDED = /\.(node|bare|o|map|[cm]?ts)$|^(readme|changelog|history)\.md$/i;

function addFolder(files: Map<string, Buffer>, source: string, target: string): void {
  for (const entry of readdirSync(source, { withFileTypes: true })) {
    const [from, to] = [join(source, entry.name), `${target}/${entry.name}`];
    if (entry.name === "node_modules") continue;
    if (entry.isDirectory()) addFolder(files, from, to);
    else if (!UNNEEDED.test(entry.name) && existsSync(from)) files.set(to, readFileSync(from));
  }
}

/** The paths at which Node looks for a package, from a folder. */
function searchPaths(folder: string, name: string): string[] {
  const parent = dirname(folder);
  return [posix.join(folder, "node_modules", name), ...(parent === folder ? [] : searchPaths(parent, name))];
}

function requiredBy(manifest: Manifest): string[] {
  const { dependencies = {}, optionalDependencies = {}, peerDependencies = {}, peerDependenciesMeta = {} } = manifest;
  const peers = Object.keys(peerDependencies).filter((name) => !peerDependenciesMeta[name]?.optional);
  return [...Object.keys(dependencies).filter((name) => !(name in optionalDependencies)), ...peers];
}

/**
 * Each package's folder on this machine, by its folder in the archive. A package goes to the top, unless another
 * version of it is in the way. That gives a tree without links, whichever package manager laid out this one.
 */
function placePackages(dist: string, manifest: Manifest): Map<string, string> {
  const placed = new Map<string, string>();
  const queue = [{ source: dist, target: ".", manifest }];
  for (const dependent of queue) {
    for (const name of requiredBy(dependent.manifest)) {
      const found = searchPaths(dependent.source, name).find((path) => existsSync(join(path, "package.json")));
      if (!found && !dependent.manifest.dependencies?.[name]) continue;
      if (!found) throw new CliError(`This Baton lacks the package ${name}.`, 1, "Install it again.");
      const source = realpathSync(found);
      const paths = searchPaths(dependent.target, name);
      const visible = paths.find((path) => placed.has(path));
      if (visible && placed.get(visible) === source) continue;
      const target = visible ? paths[0]! : paths.at(-1)!;
      placed.set(target, source);
      queue.push({
        source,
        target,
        manifest: JSON.parse(readFileSync(join(source, "package.json"), "utf8")) as Manifest,
      });
    }
  }
  return placed;
}

/** Reads the program in the folder `dist`, which `manifest` describes. */
export function readBuild(dist: string, manifest: Manifest): Build {
  const { name, version } = manifest;
  const files = new Map<string, Buffer>([
    ["package.json", Buffer.from(JSON.stringify({ name, version, type: "module" }))],
  ]);
  addFolder(files, dist, "dist");
  // The host's `node` may be missing or too old, so the program names the one that setup chose.
  files.set(PROGRAM, Buffer.from(String(files.get(PROGRAM)).replace(/^#!.*/, "#!/opt/baton/bin/node")));
  for (const [target, source] of placePackages(realpathSync(dist), manifest)) addFolder(files, source, target);
  const hash = createHash("sha256");
  for (const path of [...files.keys()].toSorted())
    hash.update(`${path}\0${files.get(path)!.length}\0`).update(files.get(path)!);
  return { id: `${version}-${hash.digest("hex").slice(0, 12)}`, version, files };
}

export function archiveOf({ files }: Build): Readable {
  const archive = pack();
  for (const [name, content] of files) archive.entry({ name, mode: name === PROGRAM ? 0o755 : 0o644 }, content);
  archive.finalize();
  return Readable.from(archive).compose(createGzip({ level: 3, chunkSize: 2 ** 18 }));
}
