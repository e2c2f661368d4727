import { existsSync } from "node:fs";
import { createInterface } from "node:readline/promises";
import { findProgram } from "../images/programs.ts";
import { hasSystemd, isRoot, mustRun, runVisibly } from "./commands.ts";

export interface SystemPackage {
  /** Its name in Debian and Ubuntu. */
  name: string;
  /** It counts as installed if any of these is found. */
  programs: string[];
  /** Services that installing it switches on, and that Baton has no use for. */
  units?: string[];
}

export const missingOf = (packages: SystemPackage[]): SystemPackage[] =>
  packages.filter(({ programs }) => !programs.some(findProgram));

export function howToInstall(packages: SystemPackage[]): string {
  const programs = packages.map(({ programs: [first] }) => first).join(", ");
  const names = packages.map(({ name }) => name).join(" ");
  return `Missing: ${programs}. On Debian and Ubuntu, run: sudo apt-get install --no-install-recommends ${names}`;
}

/** Returns false, having changed nothing, where it cannot or may not install them. */
export async function install(packages: SystemPackage[]): Promise<boolean> {
  if (packages.length === 0) return true;
  if (!existsSync("/etc/debian_version") || !findProgram("apt-get")) return false;
  if (!isRoot() && !findProgram("sudo")) return false;
  const names = packages.map(({ name }) => name);
  if (!isRoot() && !process.env.CI && !(await agrees(`Install ${names.join(", ")} with sudo apt-get?`))) return false;

  console.log(`Installing system packages: ${names.join(", ")}`);
  const asRoot = isRoot() ? [] : ["sudo", ...(process.stdin.isTTY ? [] : ["--non-interactive"])];
  // Nothing that is already there may be removed or restarted: it could be a running engine.
  const quietly = ["env", "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1"];
  const apt = [...asRoot, ...quietly, "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"];
  // One broken source fails the update, though the others may have all that is needed.
  await runVisibly([...apt, "update"]);
  await mustRun([...apt, "install", "--yes", "--no-install-recommends", "--no-remove", ...names]);

  const units = packages.flatMap((each) => each.units ?? []);
  if (units.length > 0 && hasSystemd()) {
    console.log(`Switching off the services that came with them: ${units.join(", ")}`);
    for (const unit of units) await runVisibly([...asRoot, "systemctl", "disable", "--now", "--quiet", unit]);
  }
  return true;
}

async function agrees(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const answer = await terminal.question(`${question} [y/N] `).finally(() => terminal.close());
  return /^y(es)?$/i.test(answer.trim());
}
