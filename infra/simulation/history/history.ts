import { Checker } from "../checker/checker.ts";
import { discrepancy, leftoverNetworks, leftovers } from "../checker/convergence.ts";
import { Container } from "../machine/container.ts";
import { World } from "../world.ts";
import { Cluster } from "./cluster.ts";
import { Faults } from "./faults.ts";
import { User } from "./user.ts";

/** Far longer than anything that a history's files allow. */
const TIMEOUT_MS = 240_000;
/** A worker cleans up every ten minutes. */
const CLEAN_UP_TIMEOUT_MS = 660_000;
const LOOK_EVERY_MS = 100;
const MAX_STEPS = 400_000;

export interface Result {
  seed: number;
  steps: number;
  virtualMs: number;
  trace: World["trace"];
  violation: World["violation"];
}

/** One cluster's life: a first deploy, a storm of commands and faults, and the calm after it. */
class History {
  readonly world: World;
  readonly #checker: Checker;
  readonly #cluster: Cluster;
  readonly #user: User;
  readonly #faults: Faults;

  constructor(seed: number) {
    this.world = new World(seed);
    this.#checker = new Checker(this.world);
    this.#cluster = new Cluster(this.world, this.#checker);
    this.#user = new User(this.world, this.#cluster, this.#checker);
    this.#faults = new Faults(this.world, this.#cluster, this.#checker);
  }

  async run(): Promise<void> {
    await this.#begin();
    await this.#storm();
    await this.#calm();
  }

  async #begin(): Promise<void> {
    const { random, machines } = this.world;
    await this.#until(() => (this.#checker.records.nodes.size > 0 ? undefined : "no node was registered"));
    for (const machine of machines.slice(this.#cluster.hasSecondHost ? 2 : 1))
      if (random.chance(0.9)) this.#user.addNode(machine);
    const wantsOverlays = random.chance(this.#cluster.hasSecondHost ? 0.7 : 0.15);
    if (wantsOverlays) this.#user.enableNetwork();
    await this.#pass(300);
    for (const files of this.#user.stacks)
      this.#user.deploy(files.stack, files.next({ sound: random.chance(0.9) }), false);
    if (random.chance(0.85)) await this.#until(() => this.#unfinished());
    if (random.chance(0.2)) this.#addForeignContainer();
    // The storm should find a run under way.
    if (this.world.hasSchedule) await this.#pass(random.between(1000, 6000));
  }

  async #storm(): Promise<void> {
    const { random, clock } = this.world;
    this.#faults.beginNoise();
    let at = 0;
    let end = 0;
    if (this.world.hasVolumeOperations) {
      this.#faults.aimAtVolumeOperations(() => this.#user.moveVolume());
      this.#user.moveVolume();
      at = random.span(200, 10_000);
      end = 6000;
    }
    for (
      let actions = random.pick([1, 1, 2, 2, 3, 4, 6]);
      actions > 0;
      actions--, at += random.chance(0.1) ? random.between(5000, 20_000) : random.span(5, 5000)
    ) {
      clock.after(at, () => this.#user.act());
      end = Math.max(end, at);
      for (let faults = random.pick([0, 0, 1, 1, 1, 2]); faults > 0; faults--) {
        const strikeAt = at + random.span(5, 3000);
        clock.after(strikeAt, () => this.#faults.strike());
        end = Math.max(end, strikeAt);
      }
    }
    await this.#pass(end + random.span(100, 3000));
    await this.#until(() => (this.#faults.open > 0 ? "a fault never mended" : undefined));
    this.#faults.endNoise();
  }

  async #calm(): Promise<void> {
    const [checker, user] = [this.#checker, this.#user];
    await this.#until(() => (user.unsent > 0 ? "a command never reached the store" : undefined));
    await this.#until(
      () =>
        this.#activateNodes() ??
        this.#bringBackManager() ??
        this.#unfinished() ??
        checker.copies.outstanding() ??
        discrepancy(checker),
    );

    const wellSince = checker.now;
    if (this.world.hasSchedule)
      await this.#until(() => checker.schedules.outstanding(wellSince), TIMEOUT_MS, "schedule");

    const ending = this.world.random.weighted({ rest: checker.losses > 0 ? 0 : 6, deploy: 2, remove: 2 });
    if (ending === "rest") return;
    const { generation } = checker.records;
    const ids = user.stacks.map((files) =>
      ending === "deploy"
        ? user.deploy(files.stack, files.next({ sound: true }), true)
        : user.submit(files.stack, { kind: "remove" }),
    );
    await this.#until(() => this.#unfinished());
    // A process that returns late can show the store more that it has lost, which puts the stacks on hold again.
    if (checker.losses > 0 && checker.records.generation !== generation) return;
    const failure = ids.map((id) => checker.results.outcomes.get(id)).find((outcome) => outcome?.state === "failed");
    if (failure && ending === "deploy") this.world.fail("convergence", `a sound deploy failed: ${failure.message}`);
    await this.#until(() => (ending === "deploy" ? discrepancy(checker) : leftovers(checker)));
    if (ending === "remove") await this.#until(() => leftoverNetworks(checker), CLEAN_UP_TIMEOUT_MS);
  }

  /** Asked at every look, since a worker may yet bring back a drained node that the store has lost. */
  #activateNodes(): string | undefined {
    const away = [...this.#checker.records.nodes.values()].find(
      ({ availability, labels, removing }) => !removing && (availability !== "active" || labels.away === "yes"),
    );
    if (away && this.#user.unsent === 0)
      this.#user.updateNode(away.name, { availability: "active", removeLabels: ["away"] });
    return away && `${away.name} stays out of use`;
  }

  /** No overlay can be made once the swarm's only manager has been removed. */
  #bringBackManager(): string | undefined {
    const { records } = this.#checker;
    const managers = this.world.machines.filter(({ swarm }) => swarm === "manager");
    const isNeeded = [...records.nodes.values()].some(({ overlay }) => overlay);
    if (!isNeeded || managers.length === 0 || managers.some((machine) => records.nodeOf(machine))) return undefined;
    if (this.#user.unsent === 0) this.#user.addNode(managers[0]!);
    return "the swarm's manager is no node";
  }

  /** As if made from an image of one of Baton's with `docker commit`, which keeps the labels. */
  #addForeignContainer(): void {
    const original = this.world.containers()[0];
    if (!original) return;
    const { machine, request } = original;
    const template = { ...request.template, hostPorts: [], healthcheck: undefined };
    const copy = new Container(
      machine,
      { ...request, name: "the-user's-own-copy", template, attachments: [] },
      { bootMs: 1, shutdownMs: 1 },
    );
    machine.containers.push(copy);
  }

  #unfinished(): string | undefined {
    return this.#user.unsent > 0 ? "a command never reached the store" : this.#checker.results.unfinished();
  }

  #pass(ms: number): Promise<void> {
    const { world } = this;
    return world.clock.run(ms, () => {
      if (world.clock.steps > MAX_STEPS) world.fail("convergence", `it is still busy after ${MAX_STEPS} steps`);
      return world.violation !== undefined;
    });
  }

  async #until(problem: () => string | undefined, timeoutMs = TIMEOUT_MS, rule = "convergence"): Promise<void> {
    const { world } = this;
    for (const deadline = world.clock.now + timeoutMs; !world.violation; await this.#pass(LOOK_EVERY_MS)) {
      const found = problem();
      if (found === undefined) return;
      if (world.clock.now > deadline) world.fail(rule, found);
    }
  }
}

export async function runHistory(seed: number): Promise<Result> {
  const history = new History(seed);
  const { world } = history;
  const crash = (error: unknown): void =>
    world.fail("error", error instanceof Error ? `${error.stack}` : String(error));
  process.on("unhandledRejection", crash);
  await history.run().catch(crash);
  process.off("unhandledRejection", crash);
  return { seed, steps: world.clock.steps, virtualMs: world.clock.now, trace: world.trace, violation: world.violation };
}
