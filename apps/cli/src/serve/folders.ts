import { createHash } from "node:crypto";
import { accessSync, chmodSync, constants, lstatSync, mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { CliError } from "../cli-error.ts";
import { dataDir } from "../data-dir.ts";
import { messageOf } from "./failure.ts";

export interface Folders {
  data: string;
  /** Private to this user, and short enough for the sockets in it. */
  sockets: string;
}

/** macOS allows 103 bytes in a socket's path and Linux 107. The rest is left for the socket's name. */
const longestSocketFolder = 80;

export const redisSocket = (folders: Folders): string => join(folders.sockets, "redis.sock");

export function prepareFolders(env: NodeJS.ProcessEnv): Folders {
  const data = dataDir(env);
  try {
    mkdirSync(data, { recursive: true, mode: 0o700 });
    accessSync(data, constants.W_OK);
    return { data, sockets: makePrivate(socketFolder(realpathSync(data))) };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOSPC")
      throw new CliError(`The disk of ${data} is full: free some space and start again.`, 1);
    throw new CliError(
      `Cannot use the data folder ${data} (${messageOf(error)}). Set BATON_DATA_DIR to a folder of your own.`,
      2,
    );
  }
}

function socketFolder(data: string): string {
  const inside = join(data, "run");
  if (Buffer.byteLength(inside) <= longestSocketFolder) return inside;
  // Not TMPDIR, which may differ between two roles that must find the same socket.
  return `/tmp/baton-${createHash("sha256").update(data).digest("hex").slice(0, 16)}`;
}

function makePrivate(folder: string): string {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const found = lstatSync(folder);
  if (!found.isDirectory() || found.uid !== process.getuid?.()) throw new Error(`${folder} is another user's`);
  chmodSync(folder, 0o700);
  return folder;
}
