import { ServiceSpec, type StackSpec, type StackSpecInput } from "@baton/core";
import { appCheck } from "../machine/container.ts";
import type { Random } from "../random.ts";
import type { App, World } from "../world.ts";
import { everySeconds } from "../checker/schedules.ts";

type Input = StackSpecInput["services"][string];
type Kind = "plain" | "global" | "volume" | "host-port" | "worker" | "job" | "one-shot" | "autoscale" | "canary";

/** What stays the same from one version of a service to the next. */
interface Outline {
  kind: Kind;
  settings: Omit<Input, "template">;
  template: Omit<Input["template"], "image">;
}

const kinds = { plain: 10, global: 3, volume: 2, "host-port": 1, worker: 1, autoscale: 2, canary: 2 };
const AWAY_FROM_LABEL = { attribute: "node.labels.away", equals: false, value: "yes" };

function drawUpdate(random: Random): Input["update"] {
  return {
    parallelism: random.pick([1, 1, 1, 2, 0]),
    order: random.pick(["stop-first", "start-first"]),
    delayMs: random.pick([0, 0, 0, 1000]),
    monitorMs: random.pick([0, 300, 1000, 2500]),
    maxFailureRatio: random.pick([0, 0, 0, 0.5]),
    failureAction: random.weighted({ rollback: 8, pause: 1, continue: 1 }),
  };
}

function drawCheck(random: Random, port: boolean): Partial<Outline["template"]> {
  const check = random.weighted({ health: 5, ready: port ? 2 : 0, none: 2 });
  if (check === "none") return {};
  if (check === "ready") return { ready: { http: "/health", port: 80 } };
  const intervalMs = random.pick([1000, 2000]);
  return { healthcheck: { test: appCheck, intervalMs, timeoutMs: 500, retries: 2, startPeriodMs: 3000 } };
}

function drawOutline(random: Random, stack: string, short: string, kind: Kind, port: number): Outline {
  const runsOnce = kind === "job" || kind === "one-shot";
  const hasPort = !runsOnce && kind !== "worker";
  const settings: Outline["settings"] = {
    update: drawUpdate(random),
    drainTimeoutMs: random.pick([1000, 4000, 30_000]),
    progressDeadlineMs: 20_000,
    ingress: hasPort ? { ports: [{ published: port, target: 80 }] } : {},
  };
  const template: Outline["template"] = {
    stopGraceMs: random.pick([1000, 3000]),
    networks: [{ name: `${stack}_${random.chance(0.7) ? "default" : short}` }],
    ...(runsOnce ? {} : drawCheck(random, hasPort)),
  };
  if (random.chance(0.1)) settings.rollback = drawUpdate(random);
  if (random.chance(0.15)) settings.placement = { constraints: [AWAY_FROM_LABEL] };
  if (random.chance(0.2) && kind !== "canary") settings.onNodeLoss = "wait";
  if (random.chance(0.1) && !runsOnce) settings.restart = random.pick([{ maxAttempts: 1 }, { delayMs: 1000 }]);
  if (random.chance(0.1)) template.files = [{ target: "/run/secrets/key", content: { data: "c2VjcmV0" } }];
  if (random.chance(0.1)) template.reservations = { memoryBytes: 2 ** 28 };
  if (kind === "global") settings.mode = "global";
  if (kind === "job") settings.job = true;
  if (kind === "one-shot") settings.restart = { condition: "none" };
  if (kind === "host-port") template.hostPorts = [{ published: port + 1000, target: 90 }];
  if (kind === "volume") {
    template.mounts = [{ type: "volume", target: "/data", source: random.pick([undefined, `${stack}_${short}`]) }];
  }
  if (kind === "autoscale") {
    const sleep = random.pick(["stop", "pause"] as const);
    settings.autoscale = { min: random.pick([0, 0, 1]), max: 3, concurrency: 2, windowMs: 2000, idleMs: 1500, sleep };
  }
  if (kind === "canary") {
    const steps = random.pick([[10], [10, 50], [100]]).map((percent) => ({ percent, manual: random.chance(0.1) }));
    settings.canary = { steps, intervalMs: 1000, minRequests: 5 };
  }
  return { kind, settings, template };
}

/** The Compose files of one stack, version after version, and the images that they name. */
export class Files {
  readonly stack: string;
  readonly #world: World;
  readonly #outlines = new Map<string, Outline>();
  readonly #last = new Map<string, Input>();
  /** Whether its settings change between versions, which makes the checker go by the most lenient. */
  readonly #isFickle: boolean;

  constructor(world: World, stack: string, firstPort: number) {
    const { random } = world;
    this.stack = stack;
    this.#world = world;
    this.#isFickle = random.chance(0.2);
    const count = random.pick(world.hasTwoHops ? [2, 2, 2, 2, 3] : [1, 1, 1, 1, 1, 1, 1, 2, 2, 3]);
    const withVolume = world.hasVolumeOperations ? random.between(0, Math.min(count - 1, 1)) : undefined;
    for (const [i, short] of ["web", "db", "task"].slice(0, count).entries()) {
      const isCalled = world.hasTwoHops && i < 2;
      const kind = random.weighted<Kind>(
        isCalled ? { ...kinds, worker: 8 } : i === 0 ? kinds : { ...kinds, job: 5, "one-shot": 3 },
      );
      this.#outlines.set(short, drawOutline(random, stack, short, i === withVolume ? "volume" : kind, firstPort + i));
    }
    if (world.hasTwoHops) this.#connect();
    const second = this.#outlines.get("db");
    if (second && random.chance(0.4)) {
      const condition = this.#runsOnce("db") ? "completed" : random.pick(["started", "healthy"] as const);
      this.#outlines.get("web")!.settings.dependsOn = { db: condition };
    }
    if (world.hasSuspensions) this.#addMigration();
    if (world.hasSchedule) this.#addSchedule();
  }

  get services(): string[] {
    return [...this.#outlines.keys()];
  }

  /** A `sound` file can be deployed on any cluster that is well. */
  next({ sound }: { sound: boolean }): StackSpec {
    const { random } = this.#world;
    const named = this.services.filter(
      (short) => short === "web" || sound || this.#world.hasSuspensions || random.chance(0.9),
    );
    const services = named.map((short) => {
      const input = this.#version(short, sound);
      this.#last.set(short, input);
      const dependsOn = named.includes("db") || this.#world.hasSuspensions ? input.dependsOn : {};
      return [short, ServiceSpec.parse({ ...input, dependsOn })] as const;
    });
    return { services: Object.fromEntries(services) };
  }

  /** Builds an image, and returns its reference. */
  image(short: string, sound: boolean): string {
    const { random, registry, machines } = this.#world;
    const flaw = sound ? "none" : random.weighted({ none: 20, unready: 1, crash: 4, hang: 1, errors: 1, torn: 1 });
    const app: App = {
      bootMs: flaw === "unready" ? Infinity : random.span(10, 1500),
      shutdownMs: random.chance(0.1) ? Infinity : random.span(5, 900),
      answersBadly: flaw === "errors",
    };
    if (flaw === "crash") app.exit = { afterMs: random.span(5, 5000), code: random.pick([0, 1]) };
    if (flaw === "hang") app.hangsAfterMs = random.span(500, 5000);
    if (this.#runsOnce(short)) {
      app.exit = {
        afterMs: short === "cron" ? random.span(200, 6000) : random.span(5, 1000),
        code: flaw === "crash" ? 1 : 0,
      };
      app.prints = ["done"];
    }
    const reference = `${flaw === "none" ? "good" : flaw}:${registry.size + 1}`;
    const isLocal = flaw !== "torn" && random.chance(0.05);
    const pinned = `${isLocal ? "" : "app@"}sha256:${registry.size + 1}`;
    registry.set(reference, { pinned, app, pullMs: random.span(10, 1500), isTorn: flaw === "torn" });
    if (isLocal)
      for (const { name, images } of machines) if (sound || name === "n1" || random.chance(0.5)) images.add(pinned);
    return reference;
  }

  /** `web` calls `db`, which mostly calls back. Only a long drain timeout tells a deadlock from a slow request. */
  #connect(): void {
    const { random, callees } = this.#world;
    const { stack } = this;
    callees.set(`${stack}_web`, `${stack}_db`);
    if (random.chance(0.7)) callees.set(`${stack}_db`, `${stack}_web`);
    for (const short of ["web", "db"]) {
      const { template, settings } = this.#outlines.get(short)!;
      template.networks = [{ name: `${stack}_default` }];
      if (random.chance(0.7)) settings.drainTimeoutMs = 30_000;
    }
  }

  /** A job that excludes `web`, and `db` too unless it depends on that. */
  #addMigration(): void {
    const { random } = this.#world;
    const outline = drawOutline(random, this.stack, "migrate", "job", 0);
    const excludesDb = this.#outlines.has("db") && random.chance(0.6);
    outline.settings.exclusive = excludesDb ? ["web", "db"] : ["web"];
    if (this.#outlines.has("db") && !excludesDb && !this.#runsOnce("db"))
      outline.settings.dependsOn = { db: "healthy" };
    const { settings } = this.#outlines.get("web")!;
    if (random.chance(0.5)) settings.dependsOn = { ...settings.dependsOn, migrate: "completed" };
    this.#outlines.set("migrate", outline);
  }

  #addSchedule(): void {
    const { random } = this.#world;
    const outline = drawOutline(random, this.stack, "cron", "job", 0);
    const isExclusive = random.chance(0.15);
    outline.settings.schedule = {
      // An exclusive one must leave `web` the time to get through a rollout.
      cron: everySeconds(isExclusive ? 30 : random.pick([2, 3, 5])),
      overlap: random.pick(["skip", "skip", "queue", "replace", "allow"]),
      timeoutMs: random.pick([undefined, undefined, 2500]),
      catchUpMs: random.pick([undefined, 0]),
    };
    if (isExclusive) outline.settings.exclusive = ["web"];
    if (random.chance(0.2)) outline.template.mounts = [{ type: "volume", target: "/data" }];
    this.#outlines.set("cron", outline);
  }

  #runsOnce(short: string): boolean {
    return ["job", "one-shot"].includes(this.#outlines.get(short)!.kind);
  }

  #version(short: string, sound: boolean): Input {
    const { random, registry } = this.#world;
    const { kind, settings, template } = this.#outlines.get(short)!;
    const last = this.#last.get(short);
    const isReusable =
      last?.template.image.startsWith("good") && registry.get(last.template.image)!.pinned.includes("@");
    const keepsImage = last && (isReusable || !sound) && random.chance(sound ? 0.5 : 0.2);
    const image = keepsImage ? last.template.image : this.image(short, sound);
    // Replicas that spread leave a volume of one name on each node, and then none can move.
    const isMovable =
      this.#world.hasVolumeOperations && template.mounts?.some((mount) => "source" in mount && mount.source);
    const isSingle = this.#runsOnce(short) || isMovable || (kind === "host-port" && (sound || random.chance(0.7)));
    const counts = this.#world.hasTwoHops ? [1, 1, 1, 2, 2, 3] : [1, 1, 2, 2, 2, 3, 3, 4];
    const replicas = isSingle ? 1 : last && random.chance(0.7) ? last.replicas : random.pick(counts);
    const [port] = settings.ingress?.ports ?? [];
    if (port && random.chance(0.1)) settings.ingress = { ports: [{ ...port, published: port.published ^ 8 }] };
    if (this.#isFickle) settings.update = drawUpdate(random);
    if (this.#isFickle && kind === "canary" && random.chance(0.3))
      settings.canary = { ...settings.canary, steps: [{ percent: 20 }] };
    const canary = sound && settings.canary ? { ...settings.canary, steps: [{ percent: 50 }] } : settings.canary;
    return {
      ...settings,
      canary,
      replicas: kind === "global" ? undefined : replicas,
      template: { ...template, image },
    };
  }
}
