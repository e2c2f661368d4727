import { spawn } from "node:child_process";
import { existsSync } from "node:fs";

export const isRoot = (): boolean => process.getuid?.() === 0;
export const hasSystemd = (): boolean => existsSync("/run/systemd/system");

/** Runs a command on this terminal and returns its exit code. */
export function runVisibly([program = "", ...args]: string[], cwd?: string): Promise<number> {
  return new Promise((resolve, reject) => {
    spawn(program, args, { stdio: "inherit", cwd })
      .on("error", reject)
      .on("exit", (code) => resolve(code ?? 1));
  });
}

export async function mustRun(command: string[]): Promise<void> {
  if ((await runVisibly(command)) !== 0) throw new Error(`"${command.join(" ")}" failed. Its reason is above.`);
}
