import { type ChildProcess, execFile, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { findProgram } from "../images/programs.ts";
import { atEnd, logFolder } from "./scope.ts";

export type Command = [program: string, ...args: string[]];

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export function programPath(name: string): string {
  const path = name.includes("/") ? name : findProgram(name);
  if (!path) throw new Error(`${name} is not installed. "npm test" installs what the tests need.`);
  return path;
}

/** Runs a short command, which must succeed, and returns what it printed. */
export async function run(...[program, ...args]: Command): Promise<string> {
  return (await promisify(execFile)(programPath(program), args)).stdout;
}

let started = 0;

/** A long-running child in a process group of its own, which is killed when the test file ends. */
export class Daemon {
  readonly exited: Promise<Exit>;
  readonly #child: ChildProcess;
  readonly #logFile: string;

  constructor(name: string, [program, ...args]: Command, env: NodeJS.ProcessEnv = process.env) {
    this.#logFile = join(logFolder(), `${++started}-${name}.log`);
    const log = openSync(this.#logFile, "a");
    this.#child = spawn(programPath(program), args, { env, detached: true, stdio: ["ignore", log, log] });
    closeSync(log);
    this.exited = new Promise((resolve) => this.#child.on("exit", (code, signal) => resolve({ code, signal })));
    atEnd(() => this.kill());
  }

  get pid(): number {
    return this.#child.pid!;
  }

  get running(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  output(): string {
    return readFileSync(this.#logFile, "utf8");
  }

  /** Signals the whole group, as a terminal does. SIGSTOP freezes it and SIGCONT thaws it. */
  signal(signal: NodeJS.Signals): void {
    if (this.running) process.kill(-this.pid, signal);
  }

  stop(signal: NodeJS.Signals = "SIGTERM"): Promise<Exit> {
    this.signal(signal);
    return this.exited;
  }

  kill(): Promise<Exit> {
    return this.stop("SIGKILL");
  }

  /** Waits for `ready`, unless the process ends first. */
  async unlessEnded<T>(ready: Promise<T>): Promise<T> {
    const ended = this.exited.then(() => Promise.reject(new Error(`It ended early:\n${this.output().slice(-2000)}`)));
    return Promise.race([ready, ended]);
  }
}
