import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { versionLabel } from "./app.ts";
import type { TestEngine } from "./engines.ts";
import { atEnd, uniqueName } from "./scope.ts";
import { until } from "./wait.ts";

/** One container's life as its engine reported it. Times are milliseconds since 1970. */
export interface Life {
  /** The first 12 characters, which are also its host name. */
  id: string;
  name: string;
  engine: string;
  version?: string;
  createdAt: number;
  startedAt?: number;
  starts: number;
  signalledAt?: number;
  signals: number[];
  exitedAt?: number;
  exitCode?: number;
  removedAt?: number;
}

interface EngineEvent {
  Action: string;
  Actor: { ID: string; Attributes: Record<string, string | undefined> };
  timeNano: number;
}

const actions = ["create", "start", "kill", "die", "destroy"];

/** The containers of some engines, from their events. It follows an engine through a restart. */
export class History {
  readonly #lives = new Map<string, Life>();
  readonly #engines: TestEngine[];
  #ended = false;

  private constructor(engines: TestEngine[]) {
    this.#engines = engines;
    atEnd(() => (this.#ended = true));
  }

  static async record(...engines: TestEngine[]): Promise<History> {
    const history = new History(engines);
    await Promise.all(engines.map((engine) => history.#follow(engine)));
    return history;
  }

  /** Every container made for a stack (`shop`) or a service (`shop_web`), oldest first. */
  created(owner: string): Life[] {
    const lives = [...this.#lives.values()].toSorted((a, b) => a.createdAt - b.createdAt);
    return lives.filter(({ name }) => name.startsWith(`${owner}_`) || name.startsWith(`${owner}.`));
  }

  /** In the order in which they started. */
  started(owner: string): Life[] {
    return this.created(owner)
      .filter(({ starts }) => starts > 0)
      .toSorted((a, b) => a.startedAt! - b.startedAt!);
  }

  running(owner: string): Life[] {
    return this.started(owner).filter(({ exitedAt }) => exitedAt === undefined);
  }

  /** Resolves once all that has happened so far is on record: a marker sent through each stream has come back. */
  async caughtUp(): Promise<void> {
    for (const { docker } of this.#engines) {
      const Name = uniqueName("marker");
      await docker.createVolume({ Name });
      await until("the engine's events", () => this.#lives.delete(Name));
      await docker.getVolume(Name).remove();
    }
  }

  async #follow(engine: TestEngine, since?: number): Promise<void> {
    const filters = { type: ["container", "volume"] as ("container" | "volume")[], event: actions };
    const stream = (await engine.docker.getEvents({ filters, since })) as Readable;
    atEnd(() => stream.destroy());
    const lines = createInterface({ input: stream }).on("error", () => {});
    lines.on("line", (line) => this.#add(engine, JSON.parse(line) as EngineEvent));
    stream.on("close", () => {
      // An engine that has restarted remembers only its new events, so replaying them all repeats none.
      const resumed = async (): Promise<boolean> => this.#ended || this.#follow(engine, 1).then(() => true);
      until("the engine to return", resumed, 600_000).catch(() => {});
    });
  }

  #add(engine: TestEngine, { Action, Actor: { ID, Attributes }, timeNano }: EngineEvent): void {
    const at = timeNano / 1e6;
    if (Action === "create") {
      const identity = { id: ID.slice(0, 12), name: Attributes.name ?? "", engine: engine.name };
      this.#lives.set(ID, { ...identity, version: Attributes[versionLabel], createdAt: at, starts: 0, signals: [] });
    }
    const life = this.#lives.get(ID);
    if (!life) return;
    if (Action === "start") Object.assign(life, { startedAt: life.startedAt ?? at, starts: life.starts + 1 });
    if (Action === "kill") life.signals.push(Number(Attributes.signal));
    if (Action === "kill") life.signalledAt ??= at;
    if (Action === "die") Object.assign(life, { exitedAt: at, exitCode: Number(Attributes.exitCode) });
    if (Action === "destroy") Object.assign(life, { removedAt: at, exitedAt: life.exitedAt ?? at });
  }
}

export const versionsOf = (lives: Life[]): (string | undefined)[] => lives.map(({ version }) => version);
export const idsOf = (lives: Life[]): string[] => lives.map(({ id }) => id).toSorted();

/** The most that ran at one moment. */
export function mostAtOnce(lives: Life[]): number {
  const runningAt = (at: number): number =>
    lives.filter(({ startedAt = Infinity, exitedAt = Infinity }) => startedAt <= at && at < exitedAt).length;
  return Math.max(0, ...lives.map(({ startedAt = 0 }) => runningAt(startedAt)));
}

/** The fewest that could serve at any moment at which one was stopped, if each needs `bootMs` after its start. */
export function fewestServing(lives: Life[], bootMs = 0): number {
  const endOf = ({ signalledAt = Infinity, exitedAt = Infinity }: Life): number => Math.min(signalledAt, exitedAt);
  const servingAt = (at: number): number =>
    lives.filter((life) => (life.startedAt ?? Infinity) + bootMs <= at && at < endOf(life)).length;
  return Math.min(lives.length, ...lives.map(endOf).filter(Number.isFinite).map(servingAt));
}
