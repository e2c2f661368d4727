import type { Attachment, ContainerDetails, ContainerRequest } from "@baton/engine";
import { ORIGIN, type Timer } from "../clock.ts";
import type { App } from "../world.ts";
import type { Machine } from "./machine.ts";

const checkDefaults = { intervalMs: 30_000, timeoutMs: 30_000, startPeriodMs: 0, retries: 3 };

/** A check is `["CMD", "app"]`, which asks the app, `["CMD", "hang"]`, or `["CMD", "say", output, code]`. */
export const appCheck = ["CMD", "app"];

/** One container and the app in it. Its times are the truth that the checker goes by. */
export class Container {
  readonly id: string;
  readonly machine: Machine;
  readonly request: ContainerRequest;
  readonly app: App;
  readonly labels: Record<string, string>;
  readonly createdAt: number;
  readonly check: ContainerDetails["healthcheck"];
  attachments: Attachment[];
  status: ContainerDetails["status"] = "created";
  phase: "booting" | "well" | "hung" | "closing" = "booting";
  health: ContainerDetails["health"];
  publishedPorts: ContainerDetails["publishedPorts"] = {};
  startedAt: number | undefined;
  /** When it first passed a check of any kind. */
  passedAt: number | undefined;
  /** When it hung or exited with no signal. */
  brokeAt: number | undefined;
  signalledAt: number | undefined;
  finishedAt: number | undefined;
  exitCode: number | undefined;
  /** It has exited with 0, and with no signal. */
  hasCompleted = false;
  removedAt: number | undefined;
  wereLastLogsRead = false;
  #healthOutput: string | undefined;
  #timers: Timer[] = [];
  #failures = 0;

  constructor(machine: Machine, request: ContainerRequest, app: App) {
    const { healthcheck, labels } = request.template;
    this.id = machine.world.random.hex(12);
    this.machine = machine;
    this.request = request;
    this.app = app;
    this.labels = { ...labels, ...request.labels };
    this.createdAt = machine.world.clock.now;
    this.attachments = request.attachments.map((attachment) => ({ ...attachment }));
    this.check = healthcheck?.test && { ...checkDefaults, ...healthcheck, test: healthcheck.test };
  }

  get isRunning(): boolean {
    return this.status === "running" || this.status === "paused";
  }

  /** For traces. */
  get title(): string {
    return `${this.request.name.replace(/(\.\w{4})\w{8}$/, "$1")} (${this.request.template.image} on ${this.machine.name})`;
  }

  details(): ContainerDetails {
    const { id, labels, status, health, exitCode, publishedPorts, startedAt, finishedAt } = this;
    return {
      id,
      labels,
      status,
      health,
      exitCode,
      publishedPorts,
      startedAt: startedAt === undefined ? undefined : ORIGIN + startedAt,
      finishedAt: finishedAt === undefined ? undefined : ORIGIN + finishedAt,
      outOfMemory: false,
      healthOutput: this.#healthOutput,
      healthcheck: this.check,
      stopSignal: this.request.template.stopSignal ?? "SIGTERM",
      attachments: this.attachments.map((attachment) => ({ ...attachment })),
    };
  }

  start(): void {
    const { bootMs, exit, hangsAfterMs } = this.app;
    this.status = "running";
    this.phase = "booting";
    this.startedAt = this.machine.world.clock.now;
    this.health = this.check && "starting";
    this.#after(bootMs, () => this.phase === "booting" && (this.phase = "well"));
    if (exit) this.#after(exit.afterMs, () => this.exit(exit.code));
    if (hangsAfterMs !== undefined) this.#after(hangsAfterMs, () => this.hang());
    this.#scheduleCheck();
  }

  signal(signal: string): void {
    this.signalledAt ??= this.machine.world.clock.now;
    this.status = "running";
    if (signal === "SIGKILL") return this.#after(5, () => this.exit(137));
    if (this.phase === "hung" || this.phase === "closing") return;
    this.phase = "closing";
    this.#after(this.app.shutdownMs, () => this.exit(7));
    if (this.health === "healthy") this.#scheduleCheck();
  }

  hang(): void {
    if (!this.isRunning || this.phase === "closing") return;
    this.phase = "hung";
    this.brokeAt ??= this.machine.world.clock.now;
    this.machine.world.note(`${this.title} hangs`);
    if (this.health === "healthy") this.#scheduleCheck();
  }

  exit(code: number): void {
    if (!this.isRunning) return;
    const { world } = this.machine;
    for (const timer of this.#timers.splice(0)) timer.cancel();
    this.machine.volumes.unmount(this);
    this.status = "exited";
    this.health &&= "unhealthy";
    this.exitCode = code;
    this.hasCompleted ||= code === 0 && this.signalledAt === undefined;
    this.finishedAt = world.clock.now;
    this.publishedPorts = {};
    if (this.signalledAt === undefined) this.brokeAt ??= world.clock.now;
    world.note(`${this.title} exits with ${code}`);
    this.machine.announce("die", this);
  }

  probe(needsAnswer: boolean): boolean {
    const passed = this.status === "running" && (this.phase === "well" || (this.phase === "hung" && !needsAnswer));
    if (passed) this.passedAt ??= this.machine.world.clock.now;
    return passed;
  }

  /** Returns nothing if the check hangs. */
  runCheck([, verb, output = "", code]: string[]): { passed: boolean; output: string } | undefined {
    if (this.status !== "running") return { passed: false, output: "the container is not running" };
    if (verb === "say") return { passed: code === "0", output };
    return verb === "hang" || this.phase === "hung" ? undefined : { passed: this.probe(true), output: "" };
  }

  /** The engine's own check. To save steps it rests while the app is healthy, until the app hangs or closes. */
  #scheduleCheck(): void {
    const { check } = this;
    if (!check) return;
    this.#after(check.intervalMs, () => {
      const result = this.runCheck(check.test);
      const isExcused =
        this.health === "starting" && this.machine.world.clock.now < this.startedAt! + check.startPeriodMs;
      this.#healthOutput = result?.output;
      if (!result?.passed && (isExcused || ++this.#failures < check.retries)) return this.#scheduleCheck();
      this.health = result?.passed ? "healthy" : "unhealthy";
      this.#failures = 0;
      this.machine.announce("health", this);
    });
  }

  #after(ms: number, action: () => unknown): void {
    if (ms !== Infinity) this.#timers.push(this.machine.world.clock.after(ms, action));
  }
}
