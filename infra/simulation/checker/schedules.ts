import type { Service } from "@baton/core";
import { ORIGIN } from "../clock.ts";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";
import { CLOCK_ERROR_MS } from "./traffic.ts";

/** Every schedule of a history is for each so many seconds. */
export const everySeconds = (seconds: number): string => `*/${seconds} * * * * *`;
const periodOf = ({ target }: Service): number => 1000 * Number(/\d+/.exec(target.spec.schedule!.cron)![0]);

const nameOf = (service: string, time: number): string => `the run of ${service} for ${(time - ORIGIN) / 1000} s`;

/** Each time of a schedule has one run, or Baton reports that it had none. */
export class Schedules {
  readonly #checker: Checker;
  /** By name: the times that a schedule has moved past, and that have neither started nor been reported. */
  readonly #owed = new Map<string, { service: string; time: number }>();
  /** The store's generation when each run's container was made. */
  readonly #madeIn = new Map<Life, string>();

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  created(life: Life): void {
    if (life.run) this.#madeIn.set(life, this.#checker.records.generation);
  }

  starts(life: Life): void {
    const { world, now, lives } = this.#checker;
    const { service, container, run, terms } = life;
    const { schedule } = terms.spec;
    if (!schedule) return;
    if (!run) return world.fail("schedule", `${container.title} starts, though it is no run`);
    const others = lives.filter(
      (other) => other !== life && other.service === service && !this.#wasLostUnseen(other, life),
    );
    const rival = others.find((other) => other.container.isRunning && !other.isWrittenOff && !other.run?.hasOwnCommand);
    if (rival && schedule.overlap !== "allow" && !run.hasOwnCommand && !life.isWrittenOff)
      world.fail("schedule", `${container.title} starts while ${rival.container.title} runs`);

    const time = run.scheduledFor;
    if (time === undefined) return;
    if (time > ORIGIN + now + CLOCK_ERROR_MS) world.fail("schedule", `${nameOf(service, time)} starts early`);
    if (others.some((other) => other.run?.scheduledFor === time && other.container.startedAt !== undefined))
      world.fail("schedule", `${nameOf(service, time)} starts a second time`);
    this.#owed.delete(nameOf(service, time));
  }

  /** A rewind that nothing has shown to the store takes the record of a run with it. */
  #wasLostUnseen(earlier: Life, later: Life): boolean {
    return earlier.outlivedLoss && this.#madeIn.get(earlier) === this.#madeIn.get(later);
  }

  serviceChanged(name: string, before: Service | undefined): void {
    const { world, records, now, lives } = this.#checker;
    const after = records.services.get(name);
    const { next, key } = after?.schedule ?? {};
    if (!after || next === undefined || key !== before?.schedule?.key) {
      for (const [owed, { service }] of this.#owed) if (service === name) this.#owed.delete(owed);
      return;
    }
    // After an outage only the latest time is run.
    const time = next - periodOf(after);
    if (time > ORIGIN + now + CLOCK_ERROR_MS) world.fail("schedule", `${nameOf(name, time)} is passed over`);
    if (next > before!.schedule!.next!) this.#owed.set(nameOf(name, time), { service: name, time });

    const known = new Set(before!.runHistory?.last.map((record) => JSON.stringify(record)));
    for (const { id, outcome, scheduledFor } of after.runHistory?.last.filter(
      (one) => !known.has(JSON.stringify(one)),
    ) ?? []) {
      if (outcome === "succeeded" && !lives.some(({ task, container }) => task === id && container.hasCompleted))
        world.fail("schedule", `the run ${id} of ${name} is said to have succeeded, and did not`);
      // Skips that follow each other share one record.
      const times = outcome === "skipped" ? [scheduledFor, before!.schedule!.due?.at] : [scheduledFor];
      for (const reported of times) if (reported !== undefined) this.#owed.delete(nameOf(name, reported));
    }
  }

  storeLostWrites(): void {
    this.#owed.clear();
  }

  /** What a cluster that has been well since `since` has yet to do. */
  outstanding(since: number): string | undefined {
    const { records, lives } = this.#checker;
    const isActive = (name: string): boolean => records.services.get(name)?.generation === records.generation;
    for (const [name, { service, time }] of this.#owed)
      if (time <= ORIGIN + since && isActive(service)) return `${name} never starts, and is not reported`;
    for (const { name, target, suspensions, rollout } of records.services.values()) {
      const isOn = target.spec.schedule && target.replicas > 0 && !suspensions && isActive(name);
      const isSound = target.spec.template.image.startsWith("good") && !target.spec.imageNodes && !target.group?.nodes;
      if (!isOn || !isSound || target.paused || rollout?.state !== "complete") continue;
      const hasRun = ({ service, run, container }: Life): boolean =>
        service === name && run?.scheduledFor !== undefined && container.startedAt! >= since;
      if (!lives.some(hasRun)) return `${name} never runs again`;
    }
    return undefined;
  }
}
