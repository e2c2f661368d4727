import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { CliError } from "../cli-error.ts";

const sizeLimit = 16 * 1024 * 1024;

export const homeOf = (env: NodeJS.ProcessEnv): string => env.HOME || homedir();

export const dockerFolder = (env: NodeJS.ProcessEnv): string => env.DOCKER_CONFIG || join(homeOf(env), ".docker");

/** `what` names the file for the user: "The ssh key". */
export function readText(path: string, what: string): string {
  let problem: string;
  try {
    const stats = statSync(path);
    if (stats.isDirectory()) problem = "is a folder";
    else if (stats.size > sizeLimit || stats.isCharacterDevice()) problem = "is too large";
    else return new TextDecoder().decode(readFileSync(path)).replaceAll("\r\n", "\n");
  } catch {
    problem = existsSync(path) ? "cannot be read by this user" : "does not exist";
  }
  throw new CliError(`${what} ${path} ${problem}. Check the path.`, 2);
}
