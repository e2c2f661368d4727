import { rmSync } from "node:fs";
import { lstat, rename, rm, writeFile } from "node:fs/promises";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "./cli-error.ts";

/** An earlier backup of that name stays whole until this one is on the disk. */
export async function saveFile(file: string, bytes: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
  const draft = `${file}.${process.pid}`;
  const interrupt = (): never => {
    rmSync(draft, { force: true });
    process.exit(130);
  };
  process.once("SIGINT", interrupt);
  try {
    // A rename would replace a device or a symbolic link, so write through it.
    if ((await lstat(file).catch(() => undefined))?.isFile() === false)
      return await writeFile(file, bytes, { mode: 0o600 });
    await writeFile(draft, bytes, { mode: 0o600, flag: "wx", flush: true });
    await rename(draft, file);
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
