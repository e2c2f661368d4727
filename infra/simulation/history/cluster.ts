import { startWorker } from "@baton/worker";
import type { Checker } from "../checker/checker.ts";
import { Machine } from "../machine/machine.ts";
import { Process } from "../process.ts";
import type { World } from "../world.ts";
import { Edge } from "./edge.ts";
import { logOf, storeSettings } from "./settings.ts";

/** Baton's processes. The first of each role runs on n1, and the second there, on n2 or on a host with no engine. */
export class Cluster {
  readonly workers: Process[] = [];
  readonly edges: Edge[] = [];
  /** Whether n2 has a worker of its own, which makes it a node. */
  readonly hasSecondHost: boolean;
  readonly #world: World;
  readonly #checker: Checker;

  constructor(world: World, checker: Checker) {
    const { random } = world;
    this.#world = world;
    this.#checker = checker;
    const counts = world.hasVolumeOperations ? [2, 2, 3] : world.hasTwoHops ? [1, 1, 2, 2, 3] : [1, 2, 2, 3];
    for (let count = random.pick(counts); count > 0; count--) {
      const { vips } = new Machine(world);
      if (random.chance(0.05)) vips.problem = "nft is missing. Install nftables there";
    }
    this.hasSecondHost = world.machines.length > 1 && random.chance(world.hasTwoHops ? 0.8 : 0.1);
    // Baton checks only a host that has a worker. docs/simulation.md says what happens on another.
    for (const { vips } of world.machines.slice(this.hasSecondHost ? 2 : 1)) vips.problem = undefined;
    this.startWorker(0, "n1");
    this.startEdge(0, "n1");
    if (this.hasSecondHost) this.startWorker(1, "n2");
    else if (random.chance(0.33)) this.startWorker(1, random.pick(["aside", "n1"]));
    if (random.chance(this.hasSecondHost ? 0.85 : 0.33)) this.startEdge(1, this.hasSecondHost ? "n2" : "aside");
  }

  startWorker(index: number, host: string): void {
    const worker = new Process(this.#world, `worker${index + 1}`, host);
    this.workers[index] = worker;
    const options = { store: storeSettings(worker), env: {}, log: logOf(worker), localNode: host !== "aside" };
    worker.after(0, () => void startWorker(options));
  }

  startEdge(index: number, host: string): void {
    const process = new Process(this.#world, `edge${index + 1}`, host);
    this.edges[index] = new Edge(process, this.#checker);
    this.#checker.edges.push(this.edges[index]);
  }

  sendTraffic(service: string, lastsMs: number, count: number): void {
    this.#world.note(`USER sends ${count} requests of ${lastsMs} ms to ${service}`);
    this.#world.random.pick(this.edges).receive(service, lastsMs, count);
  }
}
