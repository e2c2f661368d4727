import type { Change } from "@baton/core";
import type { RouteTable } from "@baton/store/edge";
import { type Edge, backendsOf } from "../history/edge.ts";
import type { Process } from "../process.ts";
import type { ContainerAction } from "../world.ts";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";

/** Guarantee 7, from the moment that the store is emptied or rewound. */
export class Loss {
  readonly #checker: Checker;
  readonly #at: number;
  readonly #generation: string;
  /** The processes that can tell. All can, if the store is empty. */
  readonly #witnesses: Set<Process> | undefined;
  /** Containers that were strays already. */
  readonly #strays: Set<Life>;
  /** The stacks that the user has deployed or removed since. */
  readonly #resumed = new Set<string>();

  constructor(checker: Checker) {
    const { redis } = checker.world;
    const processes = [...redis.clients].map(({ owner }) => owner);
    this.#checker = checker;
    this.#at = checker.now;
    this.#generation = checker.records.generation;
    this.#witnesses =
      redis.sequence === 0 ? undefined : new Set(processes.filter(({ sequence }) => sequence > redis.sequence));
    this.#strays = new Set(checker.lives.filter(({ task }) => !checker.records.tasks.has(task)));
  }

  /** No process or label has shown the store what it lost. */
  get isUnnoticed(): boolean {
    return this.#checker.records.generation === this.#generation;
  }

  /** Whether a process is still at work on what it read before. */
  interrupts(process: Process): boolean {
    return process.busySince((key) => key.startsWith("task/")) <= this.#at || !process.isAlive;
  }

  decided({ stack, request }: Change): void {
    if (request.kind === "deploy" || request.kind === "remove") this.#resumed.add(stack);
  }

  leavesAlone(life: Life, action: ContainerAction): void {
    const { world } = this.#checker;
    const actor = world.actor!;
    if (!this.#isHeldFor(actor, life.stack) || this.interrupts(actor) || this.#strays.has(life)) return;
    world.fail("7", `${actor.name} ${action}s ${life.container.title}, though the store has lost writes`);
  }

  keepsTable(edge: Edge, before: RouteTable): void {
    // A table that was read before the loss may be applied after it.
    if (edge.process.heardByRedisAt <= this.#at) return;
    for (const [service, entry] of before) {
      const kept = backendsOf(edge.table.get(service));
      // Provisional routes leave out the tasks that a resync names as gone, which must be true.
      const isGone = (task: string): boolean =>
        edge.table.get(service)?.provisional?.gone.includes(task) === true &&
        !this.#checker.lives.some((life) => life.task === task && life.container.isRunning);
      if (
        !this.#isHeldFor(edge.process, entry.stack) ||
        backendsOf(entry).every(({ task }) => isGone(task) || kept.some((target) => target.task === task))
      )
        continue;
      this.#checker.world.fail(
        "7",
        `${edge.process.name} drops routes of ${service}, though the store has lost writes`,
      );
    }
  }

  #isHeldFor(process: Process, stack: string): boolean {
    return !this.#resumed.has(stack) && (this.#witnesses?.has(process) ?? true);
  }
}
