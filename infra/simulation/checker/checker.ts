import type { Change, ChangeRequest, Node, Release, Service, ServiceRoutes, Task, VolumeOperation } from "@baton/core";
import type { RouteTable } from "@baton/store/edge";
import { type Edge, type EdgeObserver, routedIn, taskOf } from "../history/edge.ts";
import type { Container } from "../machine/container.ts";
import type { ContainerAction, DocumentWrite, Observer, World } from "../world.ts";
import { exitedBeforeReplaced, oneBudget, preparedBeforeStopped, signalledInOrder, takedowns } from "./replacing.ts";
import type { Machine } from "../machine/machine.ts";
import {
  namesBeforeStart,
  noDeadlock,
  notSignalledWhenUnblocked,
  outOfRulesBeforeSignalled,
  readyBeforeCalled,
} from "./calls.ts";
import type { Folder } from "../machine/volumes.ts";
import { Copies } from "./copies.ts";
import { Data } from "./data.ts";
import { Life } from "./life.ts";
import { Loss } from "./loss.ts";
import { Records } from "./records.ts";
import { Results } from "./results.ts";
import { Suspensions } from "./suspensions.ts";
import { Terms } from "./terms.ts";
import { drainedBeforeSignalled, heldNotRefused, readyBeforeNamed, readyBeforeRouted } from "./traffic.ts";
import { Volumes } from "./volumes.ts";
import { Schedules } from "./schedules.ts";

const LOST_AFTER_MS = 15_000;

/** Tests the guarantees at each thing that an engine, an edge or Redis does. Of the planner it imports nothing. */
export class Checker implements Observer, EdgeObserver {
  readonly world: World;
  readonly records: Records;
  readonly results = new Results(this);
  readonly suspensions = new Suspensions(this);
  readonly schedules = new Schedules(this);
  readonly copies = new Copies(this, (dataset) => this.#volumes.giveUp(dataset));
  /** All that ever ran. */
  readonly edges: Edge[] = [];
  readonly lives: Life[] = [];
  /** By full name. */
  readonly terms = new Map<string, Terms>();
  /** How often the store has lost writes. */
  losses = 0;
  /** Whether any fault so far could have made a worker do a thing twice. */
  mayRepeatCalls = false;
  /** When the last fault so far has mended, or will. */
  faultsEndAt = -Infinity;
  /** By name: when each node last became ready. */
  readonly #readySince = new Map<string, number>();
  readonly #volumes = new Volumes(this);
  readonly #data = new Data(this);
  #loss: Loss | undefined;
  #disturbedAt = -Infinity;

  constructor(world: World) {
    this.world = world;
    this.records = new Records(world);
    world.observer = this;
  }

  get now(): number {
    return this.world.clock.now;
  }

  isBatons(container: Container): boolean {
    return this.lives.some((life) => life.container === container);
  }

  /** The containers that an engine has for a service. */
  present(service: string): Life[] {
    return this.lives.filter((life) => life.service === service && life.container.removedAt === undefined);
  }

  asked(stack: string, request: ChangeRequest): void {
    if (request.kind !== "deploy") return;
    for (const [short, spec] of Object.entries(request.spec.services)) {
      const name = `${stack}_${short}`;
      if (!this.terms.has(name)) this.terms.set(name, new Terms());
      this.terms.get(name)!.add(spec);
    }
  }

  created(container: Container): void {
    const life = new Life(container, this.terms.get(container.labels["baton.service"]!)!);
    const task = this.records.tasks.get(life.task);
    if (!task || task.desired === "stopped") life.dismissedAt = this.now;
    life.outlivedLoss = this.#loss?.interrupts(this.world.actor!) ?? false;
    const node = this.records.nodeOf(container.machine);
    life.wasNodeRemoved = node ? node.removing === true : !life.outlivedLoss;
    life.wasNodeLost = node?.state === "lost";
    this.lives.push(life);
    this.schedules.created(life);
    this.world.note(`${this.world.actor!.name} creates ${container.title}`);
  }

  acting(action: ContainerAction, container: Container): void {
    const life = this.lives.find((each) => each.container === container);
    this.world.note(`${this.world.actor!.name} ${action}s ${container.title}`);
    if (!life) return this.world.fail("8", `${container.title} is not Baton's`);
    if (action === "name") return readyBeforeNamed(this, life);
    this.#loss?.leavesAlone(life, action);
    if (action === "remove" && this.#loss?.interrupts(this.world.actor!)) this.#volumes.loseTrackOf(life);
    if (action === "start") {
      exitedBeforeReplaced(this, life);
      this.#volumes.staysWithItsData(life);
      this.#data.neverGoesBack(life);
      this.suspensions.starts(life);
      this.schedules.starts(life);
      namesBeforeStart(this, life);
    } else if (action !== "pause") signalledInOrder(this, life, action);
    if (action !== "signal" && action !== "kill") return;
    drainedBeforeSignalled(this, life);
    outOfRulesBeforeSignalled(this, life);
    noDeadlock(this, life);
  }

  ruled({ name }: Machine, tasks: string[]): void {
    readyBeforeCalled(this, name, tasks);
  }

  writing(container: Container, folder: Folder): void {
    this.copies.writing(container, folder);
  }

  erasing(machine: Machine, folder: Folder): void {
    this.copies.erasing(machine, folder);
  }

  replacing(machine: Machine, folder: Folder): void {
    this.copies.replacing(machine, folder);
  }

  unblocked(edge: Edge, container: Container): void {
    this.world.note(`${edge.process.name} lets a held call through to ${container.title}`);
    notSignalledWhenUnblocked(
      this,
      edge,
      this.lives.find((life) => life.container === container)!,
    );
  }

  wasReadySince({ name }: Machine, time: number): boolean {
    return (this.#readySince.get(name) ?? Infinity) <= time;
  }

  applied(edge: Edge, before: RouteTable): void {
    for (const [service, entry] of edge.table) {
      if (entry === before.get(service)) continue;
      const tasks = (routes: ServiceRoutes | undefined): string =>
        [...new Set(routedIn(routes).map(({ task }) => task.slice(0, 4)))].join(" ");
      if (tasks(entry) !== tasks(before.get(service)))
        this.world.note(`${edge.process.name} routes ${service} to [${tasks(entry)}]`);
      readyBeforeRouted(this, edge, entry);
      readyBeforeCalled(this, edge.process.name, entry.calls?.backends.map(({ task }) => task) ?? []);
    }
    this.#loss?.keepsTable(edge, before);
  }

  committed(writes: DocumentWrite[]): void {
    const changes = writes.map((write) => ({ id: write.id, text: write.text, ...this.records.apply(write) }));
    const stopped: Task[] = [];
    for (const { kind, id, text, before } of changes) {
      if (kind === "tasks") this.#taskChanged(id, before as Task | undefined, stopped);
      if (kind === "nodes") this.#nodeChanged(this.records.nodes.get(id), before as Node | undefined);
      if (kind === "services") this.results.serviceChanged(id, before as Service | undefined);
      if (kind === "services") this.schedules.serviceChanged(id, before as Service | undefined);
      if (kind === "releases" && text && !before) this.#data.releaseBegan(JSON.parse(text) as Release);
      if (kind === "volume-operations")
        this.copies.operationChanged(this.records.volumeOperations.get(id), before as VolumeOperation | undefined);
      if (kind === "routes") this.#routesChanged(id, before as ServiceRoutes | undefined);
      if (kind === "changes" && before && !this.records.changes.has(id)) {
        this.results.decided(before as Change);
        this.suspensions.decided(before as Change);
        this.#loss?.decided(before as Change);
      }
    }
    this.copies.followRemovals();
    const taken = takedowns(this, stopped);
    for (const life of taken) preparedBeforeStopped(this, life);
    oneBudget(this, taken);
    for (const { id } of stopped) for (const life of this.#livesOf(id)) life.dismissedAt ??= this.now;
    if (changes.some(({ kind }) => kind === "stacks" || kind === "services" || kind === "changes"))
      this.results.follow();
  }

  storeLostWrites(): void {
    this.losses++;
    this.disturb(this.now);
    this.#loss = new Loss(this);
    this.records.reload();
    this.results.storeLostWrites();
    this.#volumes.storeLostWrites();
    this.#data.storeLostWrites();
    this.suspensions.storeLostWrites();
    this.schedules.storeLostWrites();
    for (const life of this.lives) life.outlivedLoss = true;
  }

  /** A worker or Redis was out of action, so silence from a node may have had another cause. */
  disturb(until: number): void {
    this.mayRepeatCalls = true;
    this.#disturbedAt = Math.max(this.#disturbedAt, until);
  }

  #livesOf(task: string): Life[] {
    return this.lives.filter(({ container }) => taskOf(container) === task);
  }

  #taskChanged(id: string, before: Task | undefined, stopped: Task[]): void {
    const task = this.records.tasks.get(id);
    if (task?.readyAt !== undefined && before?.readyAt === undefined)
      for (const life of this.#livesOf(id)) this.#data.gotReady(life);
    if (task?.ending) for (const life of this.#livesOf(id)) life.endingKnownAt ??= this.now;
    if (!task && this.#loss?.isUnnoticed) for (const life of this.#livesOf(id)) life.wasForgotten = life.outlivedLoss;
    // An adopted task has a new life, unless it was on its way out.
    if (task && task.desired !== "stopped" && (!before || before.unexamined)) {
      for (const life of this.#livesOf(id)) life.dismissedAt = undefined;
    }
    if (before?.desired === "stopped" || (task && task.desired !== "stopped")) return;
    const { service, slot } = (before ?? task)!;
    this.world.note(
      `${this.world.actor!.name} dismisses ${service}.${slot}.${id.slice(0, 4)}: ${task?.stop?.reason ?? "dropped"}`,
    );
    stopped.push((before ?? task)!);
  }

  #nodeChanged(node: Node | undefined, before: Node | undefined): void {
    const machine = this.world.machines.find(({ name }) => name === (node ?? before)!.name)!;
    const here = this.lives.filter(({ container }) => container.machine === machine);
    if (!node || node.removing) {
      for (const life of here) life.wasNodeRemoved = true;
      this.#volumes.release(machine);
    }
    if (node?.state === before?.state) return;
    this.world.note(`${machine.name} is ${node?.state ?? "removed"}`);
    if (node?.state === "ready") this.#readySince.set(machine.name, this.now);
    if (node?.state !== "lost") return;
    for (const life of here) life.wasNodeLost = true;
    const wasWell =
      machine.isEngineUp &&
      !machine.isCutOff &&
      this.now - Math.max(machine.troubledAt, this.#disturbedAt) > LOST_AFTER_MS;
    if (wasWell) this.world.fail("3", `${machine.name} is called lost, though it could be reached all along`);
  }

  #routesChanged(service: string, before: ServiceRoutes | undefined): void {
    const routed = routedIn(this.records.routes.get(service)).map(({ task }) => task);
    for (const { task } of routedIn(before)) {
      if (!routed.includes(task)) for (const life of this.#livesOf(task)) life.unroutedAt = this.now;
    }
    heldNotRefused(this, service);
  }
}
