import type { Change, DecidedChange } from "@baton/core";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";

/** `x-baton.exclusive`, and the results of `stop` and `restart`. */
export class Suspensions {
  readonly #checker: Checker;
  /** The services that a `stop` has reported as stopped, and that no change has been able to start since. */
  readonly #stopped = new Set<string>();
  /** By `restart`: the containers that were running when it was decided. */
  readonly #toRestart = new Map<string, Life[]>();

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  /** Unlike guarantee 3, this makes no exception for a lost node, for as long as Baton has a record of the task. */
  #running(service: string): Life[] {
    const { records } = this.#checker;
    return this.#checker.present(service).filter((life) => {
      const isUnknown = life.wasForgotten || (life.wasNodeLost && !records.tasks.has(life.task));
      return life.container.isRunning && !life.wasNodeRemoved && !isUnknown;
    });
  }

  starts(life: Life): void {
    const { terms, world } = this.#checker;
    if (life.wasNodeRemoved) return;
    const excludes = (oneShot: string, other: string): boolean =>
      terms.get(oneShot)!.spec.exclusive?.some((short) => other === `${life.stack}_${short}`) ?? false;
    const rivals = [...terms.keys()].filter(
      (name) => name.startsWith(`${life.stack}_`) && (excludes(name, life.service) || excludes(life.service, name)),
    );
    const [rival] = rivals.flatMap((name) => this.#running(name));
    if (rival) world.fail("exclusive", `${life.container.title} starts while ${rival.container.title} runs`);
    if (this.#stopped.has(life.service)) world.fail("stop", `${life.container.title} starts, though it was stopped`);
  }

  decided({ id, stack, request }: Change): void {
    const own = (service: string): boolean => service.startsWith(`${stack}_`);
    if (["deploy", "update", "rollback", "start"].includes(request.kind))
      for (const service of this.#stopped) if (own(service)) this.#stopped.delete(service);
    if (request.kind !== "restart") return;
    const isOld = (life: Life): boolean => own(life.service) && life.container.isRunning && !life.isCanary && !life.run;
    this.#toRestart.set(id, this.#checker.lives.filter(isOld));
  }

  succeeded({ id, stack, kind, decision }: DecidedChange): void {
    const names = ("services" in decision && decision.services?.map((short) => `${stack}_${short}`)) || [];
    if (kind === "start") return;
    const left = names
      .flatMap((name) => this.#running(name))
      .find((life) => kind === "stop" || (this.#toRestart.get(id)!.includes(life) && !life.wasNodeLost));
    if (left) this.#checker.world.fail("9", `${id} succeeds, though ${left.container.title} still runs`);
    if (kind === "stop") for (const name of names) this.#stopped.add(name);
  }

  /** A rewind may go unnoticed, and take the stop with it. */
  storeLostWrites(): void {
    this.#stopped.clear();
  }
}
