import { type Change, type DecidedChange, type Outcome, outcomeOf, type Release, type Service } from "@baton/core";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";
import { CLOCK_ERROR_MS } from "./traffic.ts";

const keyOf = ({ stack, number, createdAt }: Release): string => `${stack}/${number}/${createdAt}`;

/** Follows each change as the CLI does, and tests guarantee 9 when one is said to have succeeded. */
export class Results {
  /** By change. */
  readonly outcomes = new Map<string, Outcome>();
  readonly #checker: Checker;
  readonly #following = new Map<Change, DecidedChange>();
  /** Releases that were tested when they succeeded. */
  readonly #tested = new Set<string>();
  /** By release and service: its lowest count. What `scale` adds to that waits for no `monitor`. */
  readonly #fewest = new Map<string, number>();

  /** By service: its slots on nodes that answered when its last rollout was complete. */
  readonly #presentAtEnd = new Map<string, string[]>();

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  decided(change: Change): void {
    const text = this.#checker.world.redis.keyspace.GET(`baton:note:decision:${change.stack}:${change.id}`);
    this.#following.set(change, JSON.parse(text as string) as DecidedChange);
  }

  serviceChanged(name: string, before: Service | undefined): void {
    const { rollout } = this.#checker.records.services.get(name) ?? {};
    if (rollout?.state !== "complete") this.#presentAtEnd.delete(name);
    else if (before?.rollout?.state !== "complete" || before.rollout.serial !== rollout.serial)
      this.#presentAtEnd.set(name, this.#slotsOnReadyNodes(name));
  }

  storeLostWrites(): void {
    this.#presentAtEnd.clear();
    this.#following.clear();
  }

  unfinished(): string | undefined {
    const { changes, services } = this.#checker.records;
    const [undecided] = changes.keys();
    if (undecided) return `${undecided} is never decided`;
    this.follow();
    const [running] = this.#following.keys();
    if (!running) return undefined;
    const reasons = [...services.values()].flatMap(
      ({ name, status }) => status?.reasons.map((reason) => `${name}: ${reason}`) ?? [],
    );
    return `${running.id} never ends: ${this.outcomes.get(running.id)!.message} ${reasons.join("; ")}`;
  }

  follow(): void {
    const { records, world } = this.#checker;
    for (const [change, decided] of this.#following) {
      const { decision, stack } = decided;
      const release = "release" in decision ? records.releases.get(`${stack}/${decision.release}`) : undefined;
      const services = [...records.services.values()].filter((service) => service.stack === stack);
      const outcome = outcomeOf(decided, {
        generation: records.generation,
        stack: records.stacks.get(stack),
        release,
        services,
      });
      this.outcomes.set(change.id, outcome);
      for (const [short, count] of Object.entries(release?.replicas ?? {})) {
        const key = `${keyOf(release!)}/${short}`;
        this.#fewest.set(key, Math.min(count, this.#fewest.get(key) ?? count));
      }
      if (release?.state === "succeeded") this.#testRelease(change, release);
      if (outcome.state === "running") continue;
      world.note(`${change.id} ${outcome.state}: ${outcome.message}`);
      this.#following.delete(change);
      if (outcome.state === "succeeded") this.#checker.suspensions.succeeded(decided);
      if (
        outcome.state === "succeeded" &&
        release &&
        release.state !== "succeeded" &&
        !["promote", "abort"].includes(decided.kind)
      ) {
        world.fail("9", `${change.id} succeeds, though its release is ${release.state}`);
      }
    }
  }

  #testRelease({ id, request }: Change, release: Release): void {
    const { world } = this.#checker;
    const { stack, number, members, services } = release;
    for (const [short, { template }] of Object.entries(request.kind === "deploy" ? request.spec.services : {})) {
      if (services[short]?.template.image !== template.image)
        world.fail("9", `${id} succeeds without ${template.image}`);
    }
    const key = keyOf(release);
    if (this.#tested.has(key)) return;
    this.#tested.add(key);
    for (const short of members) {
      const replicas = this.#fewest.get(`${key}/${short}`)!;
      const problem = this.#problemOf(`${stack}_${short}`, services[short]!.template.image, replicas);
      if (problem) world.fail("9", `release ${number} of ${stack} succeeds, though ${problem}`);
    }
  }

  #slotsOnReadyNodes(name: string): string[] {
    const { services, nodes } = this.#checker.records;
    return Object.keys(services.get(name)!.slots).filter((slot) => nodes.get(slot)?.state === "ready");
  }

  #problemOf(name: string, image: string, replicas: number): string | undefined {
    const { lives, terms, now } = this.#checker;
    const { spec, runsOnce, monitorMs } = terms.get(name)!;
    const isOfImage = ({ container }: Life): boolean => container.request.template.image === image;
    const isPrepared = replicas === 0 || lives.some((life) => life.service === name && isOfImage(life));
    if (spec.schedule) return isPrepared ? undefined : `no container of ${name} was ever created`;
    const old = this.#checker
      .present(name)
      .find((life) => life.container.isRunning && !isOfImage(life) && !life.wasNodeLost && !life.isWrittenOff);
    if (old) return `${old.container.title} still runs`;

    // A hang shows only after some failed checks, so only an exit counts.
    const hasPassed = ({ readyAt = Infinity, container: { finishedAt = now, hasCompleted } }: Life): boolean =>
      (runsOnce && hasCompleted) || (!spec.job && finishedAt - readyAt >= monitorMs - CLOCK_ERROR_MS);
    const passed = new Set(
      lives.filter((life) => life.service === name && isOfImage(life) && hasPassed(life)).map(({ slot }) => slot),
    );
    // A node that joins or returns after the service has rolled out catches up, like a slot that `scale` adds.
    const isDue = (slot: string): boolean => this.#presentAtEnd.get(name)?.includes(slot) ?? true;
    const wanted = spec.autoscale
      ? 1
      : spec.mode === "global"
        ? this.#slotsOnReadyNodes(name).filter(isDue).length
        : replicas;
    return passed.size < wanted ? `only ${passed.size} of ${wanted} slots of ${name} have passed monitor` : undefined;
  }
}
