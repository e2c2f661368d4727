import { readFileSync } from "node:fs";
import { stringify } from "yaml";
import { appService, type AppSettings, healthcheck, type RunningCli, sleep } from "../bed/index.ts";
import type { Random } from "../simulation/random.ts";
import type { Cluster } from "./cluster.ts";
import { type Command, CUT, type Flaw, KEPT_MS, MONITOR_MS, type Subject, UNRESOLVED, WARM_MS } from "./record.ts";

export const subjects: Subject[] = [
  { stack: "web", port: 8001, order: "start-first", parallelism: 2, replicas: [2, 5] },
  { stack: "queue", port: 8002, order: "stop-first", parallelism: 2, replicas: 4 },
  { stack: "agent", port: 8003, order: "stop-first", parallelism: 1, replicas: "global" },
  { stack: "db", port: 8004, order: "stop-first", parallelism: 1, replicas: 1, hasData: true },
  { stack: "pair", port: 8005, order: "stop-first", parallelism: 2, replicas: [1, 3], isCalled: true },
];

const flaws: Record<Flaw, Partial<AppSettings>> = {
  sick: { HEALTHY: "false" },
  stillborn: { BROKEN_BY: "/server.mjs" },
  crashing: { EXIT_AFTER_MS: MONITOR_MS - 1000 },
};

const relay = readFileSync(new URL("relay.mjs", import.meta.url), "utf8").replaceAll("$", () => "$$");

/** A command that is still waiting after this long counts as failed. */
const PATIENCE = ["--timeout", "5m"];

/** Changes one stack again and again, and notes what each command said. */
export class User {
  readonly commands: Command[] = [];
  readonly subject: Subject;
  readonly #cluster: Cluster;
  readonly #random: Random;

  constructor(cluster: Cluster, subject: Subject, random: Random) {
    this.#cluster = cluster;
    this.subject = subject;
    this.#random = random;
  }

  async begin(): Promise<void> {
    await this.#deploy();
    if (Array.isArray(this.subject.replicas)) await this.#scale(this.subject.replicas);
    const failed = this.commands.find(({ code }) => code !== 0);
    if (failed) throw new Error(`${failed.stack} could not be set up:\n${failed.output}`);
  }

  async work(until: number): Promise<void> {
    const random = this.#random;
    const { replicas } = this.subject;
    while (Date.now() < until) {
      const action = random.weighted({ good: 5, flawed: 2, overtaken: 1, scale: Array.isArray(replicas) ? 4 : 0 });
      if (action === "overtaken") {
        await this.#deploy({ detached: true });
        await sleep(random.between(0, 4000));
      }
      if (action === "scale" && Array.isArray(replicas)) await this.#scale(replicas);
      else await this.#deploy({ flaw: action === "flawed" ? random.pick(Object.keys(flaws) as Flaw[]) : undefined });
      await sleep(random.between(1000, 10_000));
    }
  }

  #scale([fewest, most]: [number, number]): Promise<void> {
    const replicas = this.#random.between(fewest, most);
    return this.#note(
      { replicas },
      this.#cluster.baton.cli("scale", ...PATIENCE, `${this.subject.stack}_app=${replicas}`),
    );
  }

  #deploy({ flaw, detached }: { flaw?: Flaw; detached?: boolean } = {}): Promise<void> {
    const version = `v${this.commands.length + 1}${flaw ? `-${flaw}` : ""}`;
    const flags = detached ? ["--detach"] : PATIENCE;
    return this.#note(
      { version, detached },
      this.#cluster.baton.deploy(this.subject.stack, this.#file(version, flaw), ...flags),
    );
  }

  #file(VERSION: string, flaw: Flaw | undefined): string {
    const { port, order, parallelism, replicas, hasData, isCalled } = this.subject;
    const { image, callHost } = this.#cluster;
    const placement = { constraints: [`node.hostname ${isCalled ? "==" : "!="} ${callHost.name}`] };
    // An app that exits at once cuts what was not drained. One that lingers shows a replacement that starts early.
    const settings = { VERSION, WARM_MS, SHUTDOWN_MS: this.#random.pick([0, 0, 2500]), ...(flaw && flaws[flaw]) };
    const app = appService(settings, {
      port: isCalled ? undefined : port,
      image,
      volumes: hasData ? ["data:/data"] : undefined,
      healthcheck: healthcheck({
        start_interval: "1s",
        ...(flaw === "sick" && { start_period: "2s", interval: "2s", retries: 2 }),
      }),
      deploy: {
        placement,
        mode: replicas === "global" ? "global" : "replicated",
        replicas: typeof replicas === "number" ? replicas : undefined,
        update_config: { order, parallelism, monitor: `${MONITOR_MS}ms` },
      },
      // Longer than any fault, so that no timeout is what lets a stop through.
      "x-baton": { drain_timeout: "3m" },
    });
    const front = {
      image,
      command: ["node", "--input-type=module", "--eval", relay],
      environment: { CUT, UNRESOLVED, KEPT_MS },
      ports: [`${port}:80`],
      deploy: { placement },
    };
    const file = { services: isCalled ? { app, front } : { app }, volumes: hasData ? { data: {} } : undefined };
    return stringify(file, { aliasDuplicateObjects: false });
  }

  async #note(what: Partial<Command>, running: RunningCli): Promise<void> {
    const from = Date.now();
    const { code, output } = await running;
    this.commands.push({ ...what, stack: this.subject.stack, from, to: Date.now(), code, output });
  }
}
