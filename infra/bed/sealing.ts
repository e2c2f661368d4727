import { spawnSync } from "node:child_process";
import { findProgram } from "../images/programs.ts";

export const namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];

export function mayUnshare(): boolean {
  if (process.platform !== "linux" || process.getuid?.() !== 0 || process.env.BATON_TEST_ENGINE === "own") return false;
  return spawnSync("unshare", [...namespaces, "true"]).status === 0;
}

/** Whether test files can have networks and engines of their own. */
export const canSeal = (): boolean => mayUnshare() && findProgram("dockerd") !== undefined;
