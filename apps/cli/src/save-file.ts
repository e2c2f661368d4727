import { rmSync } from "node:fs";
import { lstat, open, realpath, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "./cli-error.ts";

async function flushFolder(folder: string): Promise<void> {
  const handle = await open(folder);
  await handle.sync().finally(() => handle.close());
}

/** An earlier backup of that name stays whole until this one is on the disk. */
export async function saveFile(file: string, bytes: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
  // A link such as /dev/stdout stands for a file that is already open.
  const path = /^\/(dev|proc)\//.test(file) ? file : await realpath(file).catch(() => file);
  const draft = `${path}.${process.pid}`;
  const interrupt = (): never => {
    rmSync(draft, { force: true });
    process.exit(130);
  };
  process.once("SIGINT", interrupt);
  try {
    // A rename would replace a device, a pipe or a link to nothing, so write through it.
    if ((await lstat(path).catch(() => undefined))?.isFile() === false)
      return await writeFile(path, bytes, { mode: 0o600 });
    await writeFile(draft, bytes, { mode: 0o600, flag: "wx", flush: true });
    await rename(draft, path);
    // Some file systems cannot flush a folder.
    await flushFolder(dirname(path)).catch(() => {});
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    if (!(error instanceof Error && "syscall" in error)) throw error;
    throw new CliError(
      `Cannot write ${file} (${systemReason((error as NodeJS.ErrnoException).code)}). Give another path.`,
      1,
    );
  } finally {
    process.off("SIGINT", interrupt);
  }
}
