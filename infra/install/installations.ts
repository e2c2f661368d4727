// Vitest runs this before the install test, outside its sealed network, since npm needs its registry.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import type { TestProject } from "vitest/node";
import { type NodeVersion, nodeVersions } from "../bed/node-versions.ts";

declare module "vitest" {
  interface ProvidedContext {
    nodeVersions: NodeVersion[];
    /** The `baton` command that each way of installing made. */
    installed: Record<"tarball" | "git", string>;
  }
}

const repository = fileURLToPath(new URL("../..", import.meta.url));
const notSource = new Set([".git", ".cache", "node_modules", "dist", "coverage"]);
const quickly = ["--prefer-offline", "--no-audit", "--no-fund"];

/** The folders that hold the `node` and `npm` to install with. */
type Tools = string[];

const toolsOf = ({ program }: NodeVersion): Tools => [dirname(program)];

/** npm 12 refuses git and install scripts unless told otherwise. It does not run on Node 20. */
async function withNpm12(node: NodeVersion): Promise<Tools> {
  if (node.major < 24) return toolsOf(node);
  const folder = join(repository, ".cache/npm-12");
  const commands = join(folder, "node_modules/.bin");
  if (!existsSync(commands))
    await run(tmpdir(), toolsOf(node), "npm", "install", "--prefix", folder, ...quickly, "npm@12");
  return [commands, ...toolsOf(node)];
}

async function run(cwd: string, tools: Tools, program: string, ...args: string[]): Promise<string> {
  // What `npm test` says of this checkout must not reach an install that is meant to know nothing of it.
  const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(package|config_(local_)?prefix)/.test(name));
  const path = (process.env.PATH ?? "").split(delimiter).filter((folder) => !folder.startsWith(repository));
  const env = { ...Object.fromEntries(inherited), PATH: [...tools, ...path].join(delimiter) };
  return (await promisify(execFile)(program, args, { cwd, env })).stdout.trim();
}

async function fromTarball(folder: string, tools: Tools): Promise<string> {
  const tarball = await run(repository, tools, "npm", "pack", "--silent", "--pack-destination", folder);
  await run(folder, tools, "npm", "install", "--global", "--prefix", "global", ...quickly, `./${tarball}`);
  return join(folder, "global/bin/baton");
}

/** From a repository of the working tree, so that what is not committed yet is tested too. */
async function fromGit(folder: string, tools: Tools): Promise<string> {
  const source = join(folder, "source");
  cpSync(repository, source, {
    recursive: true,
    filter: (path) => path === repository || !notSource.has(basename(path)),
  });
  const settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"].flatMap((each) => [
    "-c",
    each,
  ]);
  for (const args of [["init"], ["add", "."], ["commit", "-m", "The working tree"]])
    await run(source, tools, "git", ...settings, ...args);
  const url = `git+${pathToFileURL(source).href}`;
  const packed = join(folder, "packed");
  mkdirSync(packed);
  const tarball = await run(packed, tools, "npm", "pack", "--silent", "--allow-git=all", ...quickly, url);
  rmSync(source, { recursive: true });
  await run(folder, tools, "npm", "install", "--prefix", "local", ...quickly, join(packed, tarball));
  return join(folder, "local/node_modules/.bin/baton");
}

export async function setup(project: TestProject): Promise<() => void> {
  const versions = await nodeVersions();
  const byAge = versions.toSorted((a, b) => a.major - b.major);
  const [oldest, newest] = [byAge[0]!, byAge.at(-1)!];
  const folder = mkdtempSync(join(tmpdir(), "baton-install-"));
  const clear = (): void => rmSync(folder, { recursive: true, force: true });
  const installs = [
    fromTarball(folder, toolsOf(oldest)),
    withNpm12(newest).then((tools) => fromGit(folder, tools)),
  ] as const;
  try {
    const [tarball, git] = await Promise.all(installs);
    project.provide("nodeVersions", versions);
    project.provide("installed", { tarball, git });
    return clear;
  } catch (error) {
    await Promise.allSettled(installs);
    clear();
    throw error;
  }
}
