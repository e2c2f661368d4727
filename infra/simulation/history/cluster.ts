import { startWorker } from "@baton/worker";
import type { Checker } from "../checker/checker.ts";
import { Machine } from "../machine/machine.ts";
import { Process } from "../process.ts";
import type { World } from "../world.ts";
import { Edge } from "./edge.ts";
import { logOf, storeSettings } from "./settings.ts";

/** Baton's processes. The first of each role runs on the first machine, and the second on a host with no engine. */
export class Cluster {
  readonly workers: Process[] = [];
  readonly edges: Edge[] = [];
  readonly #world: World;
  readonly #checker: Checker;

  constructor(world: World, checker: Checker) {
    const { random } = world;
    this.#world = world;
    this.#checker = checker;
    for (let count = random.pick([1, 2, 2, 3]); count > 0; count--) new Machine(world);
    for (let i = 0, count = random.pick([1, 1, 2]); i < count; i++)
      this.startWorker(i, i > 0 && random.chance(0.5) ? "aside" : "n1");
    for (let i = 0, count = random.pick([1, 1, 2]); i < count; i++) this.startEdge(i);
  }

  startWorker(index: number, host: string): void {
    const worker = new Process(this.#world, `worker${index + 1}`, host);
    this.workers[index] = worker;
    const options = { store: storeSettings(worker), env: {}, log: logOf(worker), localNode: host === "n1" };
    worker.after(0, () => void startWorker(options));
  }

  startEdge(index: number): void {
    const process = new Process(this.#world, `edge${index + 1}`, index === 0 ? "n1" : "aside");
    this.edges[index] = new Edge(process, (edge, before) => this.#checker.applied(edge, before));
    this.#checker.edges.push(this.edges[index]);
  }

  sendTraffic(service: string, lastsMs: number, count: number): void {
    this.#world.note(`USER sends ${count} requests of ${lastsMs} ms to ${service}`);
    this.#world.random.pick(this.edges).receive(service, lastsMs, count);
  }
}
