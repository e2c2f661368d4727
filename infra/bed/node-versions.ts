import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { findProgram } from "../images/programs.ts";

/** The oldest that Baton supports, and the newest. */
const testedMajors = [20, 26];

export interface NodeVersion {
  major: number;
  /** npm is beside it. */
  program: string;
}

/**
 * The running Node, and conda-forge's builds of the other tested versions, which are kept in .cache/. Without
 * micromamba there is only the first. The first call needs the network, so make it outside a sealed test.
 */
export async function nodeVersions(): Promise<NodeVersion[]> {
  const versions = [{ major: Number.parseInt(process.versions.node), program: process.execPath }];
  const micromamba = findProgram("micromamba");
  for (const major of testedMajors.filter((each) => each !== versions[0]!.major)) {
    const folder = fileURLToPath(new URL(`../../.cache/node-${major}`, import.meta.url));
    const program = join(folder, "bin/node");
    if (!existsSync(program) && micromamba) {
      await promisify(execFile)(micromamba, ["create", "-qy", "-p", folder, "-c", "conda-forge", `nodejs=${major}`]);
    }
    if (existsSync(program)) versions.push({ major, program });
    else console.warn(`Node ${major} is not tested. Install micromamba, or unpack that version into ${folder}.`);
  }
  return versions;
}
