import { type ChildProcess, fork, type SendHandle } from "node:child_process";
import type { ServiceRoutes } from "@baton/core";
import type { Log } from "../settings.ts";
import { childFlag, type SocketHandle, type ToChild, type ToParent } from "./messages.ts";
import { type Borrower, SocketKeeper } from "./socket-keeper.ts";

const FIRST_RESTART_MS = 50;
const LAST_RESTART_MS = 5000;
/** A life this long was no crash loop, so the back-off starts over. */
const STEADY_MS = 10_000;
/** A little longer than a child's own limit. */
const KILL_AFTER_MS = 35_000;

const childOptions = [
  // Requests die young, so a small nursery costs no time and saves 25 MB. Nor is it worth waking threads to sweep it.
  "--max-semi-space-size=4",
  "--no-parallel-scavenge",
  // A redirect's pattern that backtracks too much is finished in linear time.
  "--enable-experimental-regexp-engine-on-excessive-backtracks",
];

class Child implements Borrower {
  readonly process: ChildProcess;
  readonly startedAt = performance.now();
  readonly ended: Promise<string>;
  isServing = false;

  constructor(env: NodeJS.ProcessEnv) {
    this.process = fork(process.argv[1] ?? "", process.argv.slice(2), {
      env: { ...env, [childFlag]: "1" },
      execArgv: [...process.execArgv, ...childOptions],
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    this.ended = new Promise((resolve) => {
      this.process.on("error", ({ message }) => resolve(message));
      this.process.on("close", (code, signal) => resolve(signal ? `killed by ${signal}` : `exit code ${code}`));
    });
  }

  send(message: ToChild, handle?: SocketHandle): void {
    if (this.process.connected) this.process.send(message, handle as SendHandle, () => {});
  }

  lend(id: string, handle: SocketHandle | undefined): void {
    this.send({ kind: "lend", id }, handle);
  }
}

/** Keeps the processes that carry the traffic running, and replaces them without closing a port. */
export class Parent {
  readonly #count: number;
  readonly #env: NodeJS.ProcessEnv;
  readonly #log: Log;
  readonly #keeper = new SocketKeeper();
  readonly #alive = new Set<Child>();
  #current = new Set<Child>();
  /** Those that serve on, or whose sockets are kept, until all the current ones are serving. */
  readonly #outgoing = new Set<Child>();
  /** The last table that a child applied, for the next to inherit. */
  #table: Map<string, ServiceRoutes> | undefined;
  #restartMs = FIRST_RESTART_MS;
  #isStopping = false;

  constructor(count: number, env: NodeJS.ProcessEnv, log: Log) {
    this.#count = count;
    this.#env = env;
    this.#log = log;
    this.#fill();
  }

  replaceChildren(): void {
    if (this.#isStopping) return;
    this.#log.info("Replacing the edge's processes.");
    for (const child of this.#current) {
      if (child.isServing) this.#outgoing.add(child);
      else child.process.kill("SIGTERM");
    }
    this.#current = new Set();
    this.#fill();
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    for (const child of this.#outgoing) if (!this.#alive.has(child)) this.#keeper.releaseAll(child);
    const signalAll = (signal: NodeJS.Signals): void => {
      for (const child of this.#alive) child.process.kill(signal);
    };
    signalAll("SIGTERM");
    const deadline = setTimeout(signalAll, KILL_AFTER_MS, "SIGKILL");
    await Promise.all([...this.#alive].map(({ ended }) => ended));
    clearTimeout(deadline);
  }

  #fill(): void {
    while (!this.#isStopping && this.#current.size < this.#count) {
      const child = new Child(this.#env);
      this.#current.add(child);
      this.#alive.add(child);
      child.process.on("message", (message: ToParent, handle) =>
        this.#onMessage(child, message, handle as SocketHandle | undefined),
      );
      void child.ended.then((reason) => this.#onEnded(child, reason));
    }
  }

  #onMessage(child: Child, message: ToParent, handle: SocketHandle | undefined): void {
    if (message.kind === "hello") child.send({ kind: "begin", inherited: this.#table && [...this.#table.values()] });
    else if (message.kind === "borrow") this.#keeper.borrow(message.id, child);
    else if (message.kind === "bound") this.#keeper.bound(message.id, handle);
    else if (message.kind === "release") this.#keeper.release(message.id, child);
    else if (message.kind === "serving") this.#onServing(child);
    else if (message.kind === "table") {
      const known = new Map([
        ...(this.#table ?? []),
        ...message.changed.map((entry) => [entry.service, entry] as const),
      ]);
      const services = new Set(message.services);
      this.#table = new Map([...known].filter(([service]) => services.has(service)));
    }
  }

  #onServing(child: Child): void {
    child.isServing = true;
    if (this.#current.size < this.#count || ![...this.#current].every(({ isServing }) => isServing)) return;
    for (const old of this.#outgoing) {
      if (this.#alive.has(old)) old.send({ kind: "retire" });
      else this.#keeper.releaseAll(old);
    }
    this.#outgoing.clear();
  }

  #onEnded(child: Child, reason: string): void {
    this.#alive.delete(child);
    this.#keeper.stopWaitingFor(child);
    if (this.#isStopping || !(this.#current.delete(child) || this.#outgoing.has(child)))
      return this.#keeper.releaseAll(child);
    this.#outgoing.add(child);
    const isSteady = performance.now() - child.startedAt > STEADY_MS;
    this.#restartMs = isSteady ? FIRST_RESTART_MS : Math.min(this.#restartMs * 2, LAST_RESTART_MS);
    setTimeout(() => {
      if (!this.#isStopping) this.#log.error(`An edge process ended (${reason}) and is being restarted.`);
      this.#fill();
    }, this.#restartMs);
  }
}
