import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, readdirSync, readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

function readOrNothing(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** A program and all that it starts, measured through Linux's /proc. */
export class Group {
  static readonly #running = new Set<Group>();
  readonly #child: ChildProcess;
  readonly #logFile: string;

  constructor([program = "", ...args]: string[], logFile: string, env: NodeJS.ProcessEnv = {}) {
    const log = openSync(logFile, "a");
    this.#logFile = logFile;
    this.#child = spawn(program, args, {
      env: { PATH: process.env.PATH, ...env },
      detached: true,
      stdio: ["ignore", log, log],
    });
    Group.#running.add(this);
  }

  static killAll(): void {
    for (const group of Group.#running) group.kill();
  }

  kill(): void {
    if (Group.#running.delete(this) && this.#child.exitCode === null) process.kill(-this.#child.pid!, "SIGKILL");
  }

  async until(isReady: () => Promise<boolean> | boolean): Promise<void> {
    for (let attempt = 0; attempt < 600 && this.#child.exitCode === null; attempt++) {
      if (await Promise.resolve(isReady()).catch(() => false)) return;
      await sleep(100);
    }
    throw new Error(`${this.#child.spawnfile} did not start:\n${readOrNothing(this.#logFile).slice(-1000)}`);
  }

  /** User and system time of every thread, in ticks of 10 ms. */
  cpuMicroseconds(): number {
    return this.#members().reduce((sum, { stat }) => sum + Number(stat[11]) + Number(stat[12]), 0) * 10_000;
  }

  /** Resident memory, with the pages that its processes share counted once for each. */
  megabytes(): number {
    const resident = (pid: string): number =>
      Number(/VmRSS:\s*(\d+)/.exec(readOrNothing(`/proc/${pid}/status`))?.[1] ?? 0);
    return this.#members().reduce((sum, { pid }) => sum + resident(pid), 0) / 1024;
  }

  #members(): { pid: string; stat: string[] }[] {
    return readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name))
      .map((pid) => ({ pid, stat: readOrNothing(`/proc/${pid}/stat`).split(") ").at(-1)!.split(" ") }))
      .filter(({ stat }) => Number(stat[2]) === this.#child.pid);
  }
}

const handedOut = new Set<number>();

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  if (handedOut.has(port)) return freePort();
  handedOut.add(port);
  return port;
}
