import type { VolumePhase } from "@baton/core";
import type { Checker } from "../checker/checker.ts";
import type { Process } from "../process.ts";
import { silence, type World } from "../world.ts";
import type { Cluster } from "./cluster.ts";

const weights = {
  killWorker: 6,
  freezeWorker: 8,
  cutWorker: 1,
  killEdge: 1,
  freezeEdge: 2,
  cutEdge: 1,
  slowEdge: 3,
  takePorts: 0.5,
  restartRedis: 3,
  flushRedis: 1,
  rewindRedis: 1,
  cutNode: 6,
  restartEngine: 2,
  crashApp: 4,
  hangApp: 1,
  removeContainer: 1,
  killHolder: 1,
};

type Weights = Partial<typeof weights>;

/** Some bugs need two faults of a kind, so half of the histories keep to one kind. */
const themes: Weights[] = [
  { killWorker: 2, freezeWorker: 4, cutWorker: 1, crashApp: 1 },
  { cutNode: 6, restartEngine: 2, freezeWorker: 1 },
  { restartRedis: 4, cutEdge: 1, slowEdge: 1, freezeEdge: 1 },
  { flushRedis: 1, rewindRedis: 2, killWorker: 1, freezeWorker: 1 },
];

const faultsOfCalls: Weights = {
  killHolder: 3,
  killEdge: 3,
  slowEdge: 2,
  killWorker: 2,
  freezeWorker: 2,
  restartEngine: 1,
};

const faultsOfRuns: Weights = {
  killWorker: 3,
  freezeWorker: 2,
  restartRedis: 1,
  restartEngine: 3,
  removeContainer: 2,
  cutNode: 2,
};

const faultsOfVolumes: Weights = {
  killWorker: 4,
  freezeWorker: 4,
  cutWorker: 1,
  cutNode: 3,
  restartEngine: 2,
  restartRedis: 1,
  flushRedis: 1,
  rewindRedis: 2,
};

/** Each fault mends itself after a while. */
export class Faults {
  /** Those that have not mended yet. */
  open = 0;
  readonly #world: World;
  readonly #cluster: Cluster;
  readonly #checker: Checker;
  readonly #weights: Weights;
  /** Each lets one removal of a volume arrive at its engine. */
  readonly #lateRemovals = new Set<() => void>();

  constructor(world: World, cluster: Cluster, checker: Checker) {
    this.#world = world;
    this.#cluster = cluster;
    this.#checker = checker;
    const theme = world.hasTwoHops && world.random.chance(0.5) ? faultsOfCalls : world.random.pick(themes);
    this.#weights = world.random.chance(0.5) ? weights : world.hasSchedule ? faultsOfRuns : theme;
  }

  beginNoise(): void {
    const { random } = this.#world;
    const rate = (high: number): number => (random.chance(0.3) ? high * random.fraction() : 0);
    const noise = {
      lostJob: rate(0.2),
      doubledJob: rate(0.2),
      lostMessage: rate(1),
      failedCall: rate(0.05),
      slowCall: rate(0.02),
    };
    this.#world.noise = noise;
    this.#checker.mayRepeatCalls = noise.doubledJob + noise.failedCall > 0;
    this.#world.note(
      `NOISE ${
        Object.entries(noise)
          .flatMap(([name, value]) => (value > 0 ? name : []))
          .join(", ") || "none"
      }`,
    );
  }

  /** Some phases of a volume operation last milliseconds, so a fault at a random time would seldom meet them. */
  aimAtVolumeOperations(moveAgain: () => void): void {
    const { random, clock } = this.#world;
    let left = random.between(1, 3);
    const late = this.#lateRemovals;
    this.#world.delaysRemoval = (volume, arrive) => {
      if (late.size > 0 || random.chance(0.3)) return false;
      this.#lasting(`the removal of ${volume} is held up, and the user waits`, 2500, 4000, moveAgain);
      const release = (): void => void (late.delete(release) && arrive());
      late.add(release);
      clock.after(random.between(5000, 60_000), release);
      return true;
    };
    this.#checker.copies.onPhase = (phase) => {
      this.#releaseRemovals(phase);
      if (!random.chance(0.25) || left-- <= 0) return;
      this.open++;
      clock.after(random.span(1, 200), () => {
        this.open--;
        this[random.weighted(faultsOfVolumes)]();
      });
    };
  }

  /** A late removal does most harm just after a move has taken effect, when no container mounts the volume yet. */
  #releaseRemovals(phase: VolumePhase): void {
    const { random, clock } = this.#world;
    if (phase === "switching") for (const release of this.#lateRemovals) clock.after(random.span(1, 50), release);
  }

  endNoise(): void {
    this.#checker.copies.onPhase = (phase) => this.#releaseRemovals(phase);
    this.#world.delaysRemoval = undefined;
    this.#world.noise = silence;
    this.#world.beforeAnswer = undefined;
  }

  strike(): void {
    this[this.#world.random.weighted(this.#weights)]();
  }

  killWorker(): void {
    this.#atSomeAwait((worker) => {
      worker.kill();
      const index = this.#cluster.workers.indexOf(worker);
      this.#lasting(`${worker.name} is killed`, 100, 8000, () => this.#cluster.startWorker(index, worker.host));
    });
  }

  freezeWorker(): void {
    this.#atSomeAwait((worker) => worker.freeze(this.#lasting(`${worker.name} is frozen`, 500, 25_000)));
  }

  cutWorker(): void {
    this.#cutFromRedis(this.#world.random.pick(this.#cluster.workers));
  }

  killEdge(): void {
    const index = this.#world.random.between(0, this.#cluster.edges.length - 1);
    const edge = this.#cluster.edges[index]!;
    const { process } = edge;
    if (!process.isAlive) return;
    edge.kill();
    this.#lasting(`${process.name} is killed`, 100, 12_000, () => this.#cluster.startEdge(index, process.host));
  }

  freezeEdge(): void {
    const { process } = this.#world.random.pick(this.#cluster.edges);
    process.freeze(this.#lasting(`${process.name} is frozen`, 500, 15_000));
  }

  cutEdge(): void {
    this.#cutFromRedis(this.#world.random.pick(this.#cluster.edges).process);
  }

  slowEdge(): void {
    const edge = this.#world.random.pick(this.#cluster.edges);
    edge.lagMs = 4000;
    this.#lasting(`${edge.process.name} lags`, 2000, 10_000, () => (edge.lagMs = 0));
  }

  takePorts(): void {
    const edge = this.#world.random.pick(this.#cluster.edges);
    edge.cannotBind = true;
    this.#lasting(`${edge.process.name} can open no further port`, 1000, 8000, () => (edge.cannotBind = false));
  }

  restartRedis(whileDown?: () => void): void {
    const { redis, random } = this.#world;
    if (redis.upSince === undefined) return;
    redis.stop();
    whileDown?.();
    this.#lasting("Redis is down", random.pick([100, 100, 10_000]), 16_000, () => {
      redis.start();
      // Not everyone finds it again at once.
      if (random.chance(0.4)) this.cutEdge();
    });
  }

  flushRedis(): void {
    const flush = (): void => {
      this.#world.note("FAULT Redis is emptied");
      this.#world.redis.restore();
      this.#checker.storeLostWrites();
    };
    if (this.#world.random.chance(0.5)) this.restartRedis(flush);
    else flush();
  }

  rewindRedis(): void {
    const { redis } = this.#world;
    const [snapshot, sequence, losses] = [redis.snapshot(), redis.sequence, this.#checker.losses];
    this.#lasting("Redis stops saving", 50, 4000, () =>
      this.restartRedis(() => {
        if (redis.sequence === sequence || this.#checker.losses !== losses) return;
        this.#world.note(`FAULT Redis is rewound by ${redis.sequence - sequence} writes`);
        redis.restore(snapshot);
        this.#checker.storeLostWrites();
      }),
    );
  }

  cutNode(): void {
    const { machines, random, clock, redis } = this.#world;
    const machine = random.pick(machines.slice(1));
    if (!machine || machine.isCutOff) return this.restartEngine();
    machine.isCutOff = true;
    redis.reconsider();
    const ms = this.#lasting(`${machine.name} is cut off`, random.pick([500, 17_000, 17_000]), 30_000, () => {
      machine.isCutOff = false;
      machine.troubledAt = clock.now;
      redis.reconsider();
    });
    for (const worker of this.#cluster.workers.filter(({ host }) => host === machine.name)) {
      worker.disturbedAt = Math.max(worker.disturbedAt, clock.now + ms);
      this.#checker.mayRepeatCalls = true;
    }
  }

  restartEngine(): void {
    const machine = this.#world.random.pick(this.#world.machines);
    if (!machine.isEngineUp) return;
    this.#lasting(`Docker on ${machine.name} is down`, 500, 25_000, () => machine.startEngine());
    machine.stopEngine();
  }

  crashApp(): void {
    this.#world.random.pick(this.#ownContainers())?.exit(1);
  }

  hangApp(): void {
    this.#world.random.pick(this.#ownContainers())?.hang();
  }

  removeContainer(): void {
    const container = this.#world.random.pick(this.#ownContainers());
    if (!container) return;
    this.#world.note(`FAULT docker rm --force ${container.title}`);
    container.exit(137);
    container.machine.remove(container);
  }

  killHolder(): void {
    const { machines, random } = this.#world;
    const holder = random.pick(
      machines.flatMap((machine) => [...machine.vips.holders.keys()].map((service) => ({ machine, service }))),
    );
    if (!holder) return;
    this.#world.note(`FAULT the holder of ${holder.service} on ${holder.machine.name} is killed`);
    holder.machine.vips.kill(holder.service);
  }

  #ownContainers(): ReturnType<World["containers"]> {
    return this.#world.containers().filter((container) => this.#checker.isBatons(container));
  }

  #cutFromRedis(process: Process): void {
    const { redis, clock } = this.#world;
    if (process.isCutFromRedis) return;
    process.isCutFromRedis = true;
    redis.reconsider();
    this.#lasting(`${process.name} is cut from Redis`, 500, 15_000, () => {
      process.isCutFromRedis = false;
      process.disturbedAt = Math.max(process.disturbedAt, clock.now);
      redis.reconsider();
    });
  }

  /** Strikes a worker that is in a job, when one of its calls has taken effect and it has yet to hear so. */
  #atSomeAwait(strike: (worker: Process) => void): void {
    const world = this.#world;
    let countdown = world.random.between(1, 150);
    world.beforeAnswer = (caller) => {
      if (caller.jobs.size === 0 || !caller.isAlive || caller.isFrozen || --countdown > 0) return;
      world.beforeAnswer = undefined;
      strike(caller);
    };
  }

  #lasting(title: string, shortestMs: number, longestMs: number, mend?: () => unknown): number {
    const world = this.#world;
    const ms = world.random.span(shortestMs, longestMs);
    world.note(`FAULT ${title} for ${ms} ms`);
    this.open++;
    this.#checker.faultsEndAt = Math.max(this.#checker.faultsEndAt, world.clock.now + ms);
    if (/worker|Redis/.test(title)) this.#checker.disturb(world.clock.now + ms);
    world.clock.after(ms, () => {
      this.open--;
      mend?.();
    });
    return ms;
  }
}
