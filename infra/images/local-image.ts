import { execFileSync, spawn } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { createGzip } from "node:zlib";
import type Docker from "dockerode";

export interface ImageRecipe {
  /** The local file for each path in the image. A program's shared libraries come with it. */
  programs: Record<string, string>;
  files?: Record<string, string>;
  /** Dockerfile instructions that change no file, such as CMD and ENV. */
  instructions: string[];
}

/** Makes an image out of this machine's own programs, so that no registry is needed. Linux only. */
export async function importImage(docker: Docker, name: string, recipe: ImageRecipe): Promise<void> {
  const root = mkdtempSync(join(tmpdir(), "baton-image-"));
  try {
    layOut(root, recipe);
    const tar = spawn("tar", ["-ch", "--owner=0", "--group=0", "--mode=a+rX", "-C", root, "."], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    // The containerd store spends seconds compressing a plain archive, but keeps one that is in gzip's format as it is.
    const archive = tar.stdout.pipe(createGzip({ level: 0, chunkSize: 2 ** 20 }));
    const changes = ["ENV PATH=/bin", ...recipe.instructions];
    await followProgress(await docker.importImage(archive, { repo: name, changes }));
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

/** The engine reports a failure inside a stream that began with 200. */
export async function followProgress(stream: NodeJS.ReadableStream): Promise<void> {
  for (const line of (await text(stream)).split("\n").filter((each) => each.trim())) {
    const { error } = JSON.parse(line) as { error?: string };
    if (error) throw new Error(error);
  }
}

function layOut(root: string, { programs, files }: ImageRecipe): void {
  const libraries = Object.values(programs).flatMap(librariesOf);
  const links = { ...Object.fromEntries(libraries.map((path) => [path, path])), ...programs, ...files };
  for (const [path, source] of Object.entries(links)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    symlinkSync(source, join(root, path));
  }
  mkdirSync(join(root, "tmp"), { recursive: true });
  chmodSync(join(root, "tmp"), 0o1777);
}

function librariesOf(program: string): string[] {
  try {
    return execFileSync("ldd", [program], { encoding: "utf8", stdio: "pipe" }).match(/\/\S+(?= \(0x)/g) ?? [];
  } catch {
    // ldd fails on a static program.
    return [];
  }
}
