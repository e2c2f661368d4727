import { serviceName } from "../model/basics.ts";
import type { Node } from "../model/node.ts";
import type { VolumeOperation } from "../model/volume.ts";
import type { Claims, Pin, Service, ServiceTarget } from "../model/service.ts";
import type { Change, Release, ReleaseState, Stack, StackEvent } from "../model/stack.ts";
import { shortNameOf, type Task } from "../model/task.ts";
import type { OwnedNames } from "../model/token.ts";
import { isOnHold } from "../recovery/marks.ts";

export interface StackInput {
  now: number;
  /** The store's generation. */
  generation: string;
  name: string;
  stack?: Stack;
  releases: Release[];
  /** Those not decided yet. */
  changes: Change[];
  /** Those of all stacks. */
  services: Service[];
  /** Other stacks' releases that are rolling out: they reserve ports before their services exist. */
  otherReleases: Release[];
  /** Those of all stacks. Needed only to decide a change. */
  ownedNames?: OwnedNames[];
  /** Those of all services. Needed only to decide a change. */
  claims?: Claims[];
  pins?: Pin[];
  /** Those of this stack. Needed only to decide a change. */
  tasks?: Task[];
  /** The host ids of the live edges. Needed only to decide a change. */
  edgeHosts?: string[];
  /** From each live edge, the callers that it has seen, by callee. Needed only to order a suspension. */
  callers?: Record<string, string[]>[];
  /** Those of all stacks. */
  volumeOperations?: VolumeOperation[];
  nodes: Node[];
  /** Whether `baton network enable` has taken effect. */
  hasOverlays: boolean;
}

/** The working copy of one stack during one run of the planner. Documents are replaced, never modified. */
export class StackPass {
  readonly input: StackInput;
  readonly name: string;
  readonly now: number;
  stack: Stack | undefined;
  /** By number, oldest first. */
  readonly releases: Map<number, Release>;
  /** By short name. */
  readonly services: Map<string, Service>;
  /** Containers of this stack that the store has no record of. */
  readonly orphans: Task[];
  readonly events: StackEvent[] = [];
  wakeAt: number | undefined;

  constructor(input: StackInput) {
    this.input = input;
    this.name = input.name;
    this.now = input.now;
    this.stack = input.stack;
    this.releases = new Map(input.releases.toSorted((a, b) => a.number - b.number).map((one) => [one.number, one]));
    const own = input.services.filter(({ stack }) => stack === input.name);
    this.services = new Map(own.map((service) => [shortNameOf({ ...service, service: service.name }), service]));
    this.orphans = input.nodes.flatMap(({ orphans }) => orphans).filter(({ stack }) => stack === input.name);
  }

  /** A pass on which to try something out, which leaves this one as it is. */
  copy(): StackPass {
    const copy = new StackPass({ ...this.input, stack: this.stack, releases: [...this.releases.values()] });
    copy.services.clear();
    for (const [short, service] of this.services) copy.services.set(short, service);
    return copy;
  }

  get newest(): Release | undefined {
    return this.releases.get(this.stack?.release ?? 0);
  }

  get lastGood(): Release | undefined {
    return this.releases.get(this.stack?.lastGood ?? 0);
  }

  /** Guarantee 7: the store lost writes, and this stack has not been deployed since. */
  get isOnHold(): boolean {
    return this.stack !== undefined && isOnHold(this.stack, this.input.generation);
  }

  /** The store may be out of date about such a service, so only a deploy that names it may change it. */
  isServiceOnHold(short: string): boolean {
    const service = this.services.get(short);
    return service ? isOnHold(service, this.input.generation) : this.isOnHold;
  }

  fullName(short: string): string {
    return serviceName(this.name, short);
  }

  /** A service that exists and is not being removed. */
  activeService(short: string): Service | undefined {
    const service = this.services.get(short);
    return service?.target.removing ? undefined : service;
  }

  /** Runs are left out, since they show neither the service's version nor its count. */
  orphansOf(short: string): Task[] {
    return this.orphans.filter((task) => shortNameOf(task) === short && !task.run);
  }

  /** Begins a new rollout of one service. */
  retarget(short: string, target: Omit<ServiceTarget, "serial">): void {
    const before = this.services.get(short);
    const maintenance = before
      ? undefined
      : [...this.services.values()].find((one) => one.maintenance?.scope === "stack")?.maintenance;
    this.services.set(short, {
      name: this.fullName(short),
      stack: this.name,
      slots: {},
      ...(maintenance && { maintenance }),
      ...before,
      // After lost writes, the services that a stored turn vouches for may be running again.
      ...(before?.turn && this.isServiceOnHold(short) && { turn: undefined }),
      generation: this.input.generation,
      target: { ...target, serial: (before?.target.serial ?? 0) + 1 },
    });
  }

  /** Changes a target without starting a new rollout. */
  amend(short: string, changes: Partial<ServiceTarget>): void {
    const service = this.services.get(short)!;
    this.services.set(short, { ...service, target: { ...service.target, ...changes } });
  }

  revise(release: Release, changes: Partial<Release>): void {
    this.releases.set(release.number, { ...this.releases.get(release.number)!, ...changes });
  }

  moveTo(release: Release, state: ReleaseState, reason?: string): void {
    const endedAt = state === "rolling-back" ? undefined : this.now;
    this.revise(release, { state, reason, endedAt });
    const words: Partial<Record<ReleaseState, string>> = {
      "rolling-back": "failed and is being rolled back",
      "rolled-back": "was rolled back",
      superseded: "was superseded",
      paused: "failed and is paused",
    };
    const cause = reason && state !== "rolled-back" ? `: ${reason}` : ".";
    this.announce(`Release ${release.number} ${words[state] ?? state}${cause}`);
  }

  /** Ends the release under way, if there is one. */
  supersede(reason: string): void {
    const { newest } = this;
    if (newest?.state === "rolling") this.moveTo(newest, "superseded", reason);
    if (newest?.state === "rolling-back")
      this.moveTo(newest, "failed", `${newest.reason} During its rollback, ${reason}`);
  }

  /** Asks for another pass no later than this. */
  wakeBy(time: number): void {
    this.wakeAt = Math.min(this.wakeAt ?? time, time);
  }

  announce(message: string): void {
    this.events.push({ at: this.now, kind: "release", message });
  }
}
