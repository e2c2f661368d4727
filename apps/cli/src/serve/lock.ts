import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { CliError } from "../cli-error.ts";
import type { Folders } from "./folders.ts";
import { isListening } from "./sockets.ts";

/**
 * Locks the data folder, and returns the function that unlocks it. The lock is a listening socket, so it ends however
 * its process dies. Each process listens before it looks for others, so of two that race, at least one sees the other.
 */
export async function lockDataFolder(folders: Folders): Promise<() => void> {
  const own = `${process.pid}-${randomBytes(3).toString("hex")}.lock`;
  const server = createServer((socket) => socket.destroy()).listen(join(folders.sockets, own));
  await once(server, "listening");
  for (const other of readdirSync(folders.sockets).filter((name) => name.endsWith(".lock") && name !== own)) {
    const path = join(folders.sockets, other);
    if (await isListening(path)) {
      server.close();
      throw new CliError(
        `Baton is already running on ${folders.data} (process ${parseInt(other, 10)}). ` +
          "Stop it first, or set BATON_DATA_DIR to another folder.",
        1,
      );
    }
    rmSync(path, { force: true });
  }
  return () => void server.close();
}
