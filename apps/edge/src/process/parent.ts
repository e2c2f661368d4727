import { type ChildProcess, fork, type SendHandle } from "node:child_process";
import type { ServiceRoutes } from "@baton/core";
import type { Log } from "../settings.ts";
import { childFlag, type SocketHandle, type ToChild, type ToParent } from "./messages.ts";
import { type Borrower, SocketRegistry } from "./socket-registry.ts";

const FIRST_RESTART_MS = 50;
const LAST_RESTART_MS = 5000;
/** A child that ran this long was not in a crash loop, so the back-off starts over. */
const STEADY_MS = 10_000;
/** A little longer than a child's own shutdown timeout. */
const KILL_AFTER_MS = 35_000;

const childOptions = [
  // Requests are short-lived, so a small young generation, collected on one thread, is as fast and saves 25 MB.
  "--max-semi-space-size=4",
  "--no-parallel-scavenge",
  // Makes V8 finish a redirect pattern in linear time if it backtracks too much.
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
  readonly #sockets = new SocketRegistry();
  readonly #alive = new Set<Child>();
  #current = new Set<Child>();
  /** Replaced or dead children. They keep serving, or their sockets stay open, until all current ones are serving. */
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
    for (const child of this.#outgoing) if (!this.#alive.has(child)) this.#sockets.releaseAll(child);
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
    if (message.kind === "hello") this.#begin(child);
    else if (message.kind === "borrow") this.#sockets.borrow(message.id, child);
    else if (message.kind === "bound") this.#sockets.bound(message.id, handle);
    else if (message.kind === "release") this.#sockets.release(message.id, child);
    else if (message.kind === "serving") this.#onServing(child);
    else if (message.kind === "table") {
      const known = new Map(this.#table);
      for (const entry of message.changed) known.set(entry.service, entry);
      const services = new Set(message.services);
      this.#table = new Map([...known].filter(([service]) => services.has(service)));
    }
  }

  #begin(child: Child): void {
    const isAlone = ![...this.#outgoing].some((old) => this.#alive.has(old));
    child.send({ kind: "begin", inherited: this.#table && [...this.#table.values()], isAlone });
  }

  #onServing(child: Child): void {
    child.isServing = true;
    if (this.#current.size < this.#count || ![...this.#current].every(({ isServing }) => isServing)) return;
    for (const old of this.#outgoing) {
      if (this.#alive.has(old)) old.send({ kind: "retire" });
      else this.#sockets.releaseAll(old);
    }
    this.#outgoing.clear();
  }

  #onEnded(child: Child, reason: string): void {
    this.#alive.delete(child);
    this.#sockets.stopWaitingFor(child);
    if (this.#isStopping || !(this.#current.delete(child) || this.#outgoing.has(child)))
      return this.#sockets.releaseAll(child);
    this.#outgoing.add(child);
    const isSteady = performance.now() - child.startedAt > STEADY_MS;
    this.#restartMs = isSteady ? FIRST_RESTART_MS : Math.min(this.#restartMs * 2, LAST_RESTART_MS);
    setTimeout(() => {
      if (!this.#isStopping) this.#log.error(`An edge process ended (${reason}) and is being restarted.`);
      this.#fill();
    }, this.#restartMs);
  }
}
