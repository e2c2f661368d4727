import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

/** Where Baton keeps its token, its key and the embedded Redis's files. */
export function dataDir(env: NodeJS.ProcessEnv): string {
  if (env.BATON_DATA_DIR) return resolve(env.BATON_DATA_DIR);
  // The XDG specification says to ignore a relative path.
  const xdg = env.XDG_DATA_HOME;
  return join(xdg && isAbsolute(xdg) ? xdg : join(env.HOME || homedir(), ".local", "share"), "baton");
}
