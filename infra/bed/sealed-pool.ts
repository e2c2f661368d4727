import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import type { PoolOptions, PoolRunnerInitializer, PoolWorker, WorkerRequest } from "vitest/node";
import { namespaces } from "./sealing.ts";

/** The shell stays as process 1, to reap orphans. A fresh /run hides the machine's own engine. */
const prepare = `
  set -e
  mount -t tmpfs -o mode=755 tmpfs /run
  if [ -L /etc/resolv.conf ] && [ ! -e /etc/resolv.conf ]; then install -D -m 644 /dev/null "$(readlink -m /etc/resolv.conf)"; fi
  ip link set lo up
  "$@"
  exit`;

/** Runs each test file with a network and a process table of its own. All that it starts ends with it. */
const sealedPool: PoolRunnerInitializer = {
  name: "sealed",
  createPoolWorker: (options) => new SealedWorker(options),
};

/** The Vitest settings of everything that runs on the bed. */
export const sealedBed = {
  pool: sealedPool,
  globalSetup: ["infra/bed/global-setup.ts"],
  setupFiles: ["infra/bed/setup.ts"],
  hookTimeout: 240_000,
};

class SealedWorker implements PoolWorker {
  readonly name = "sealed";
  readonly #options: PoolOptions;
  readonly #cgroup = `baton-bed-${randomBytes(4).toString("hex")}`;
  #child: ChildProcess | undefined;

  constructor(options: PoolOptions) {
    this.#options = options;
  }

  async start(): Promise<void> {
    const { distPath, execArgv, env } = this.#options;
    const worker = [process.execPath, ...execArgv, join(distPath, "workers/forks.js")];
    const inherited = Object.entries(env).filter(([name]) => !/^DOCKER_|_proxy$/i.test(name));
    this.#child = spawn("unshare", [...namespaces, "sh", "-c", prepare, "sh", ...worker], {
      env: { ...Object.fromEntries(inherited), BATON_BED_CGROUP: this.#cgroup },
      stdio: ["ignore", "inherit", "inherit", "ipc"],
      serialization: "advanced",
    });
    await once(this.#child, "spawn");
  }

  async stop(): Promise<void> {
    const child = this.#child;
    if (child?.exitCode === null && child.signalCode === null) {
      child.kill("SIGKILL");
      await once(child, "exit");
    }
    // Control groups outlive a namespace, and cannot be removed until their last process has gone.
    const remove = `for try in $(seq 50); do find /sys/fs/cgroup -depth -type d -path "*/$0*" -delete && break; sleep 0.1; done`;
    await once(spawn("sh", ["-c", remove, this.#cgroup], { stdio: "ignore" }), "exit");
  }

  on(event: string, callback: (argument: unknown) => void): void {
    this.#child?.on(event, callback);
  }

  off(event: string, callback: (argument: unknown) => void): void {
    this.#child?.off(event, callback);
  }

  send(message: WorkerRequest): void {
    this.#child?.send(message);
  }

  deserialize(data: unknown): unknown {
    return data;
  }
}
