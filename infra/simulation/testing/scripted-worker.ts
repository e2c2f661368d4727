// The worker's real steps and reconcilers, on the simulated engine and Redis. There are no queues or loops: nothing
// runs unless the test calls it, and virtual time passes only during a call. Load it with `load` from bundle.ts.
import { type InFlight, ServiceSpec, type Task } from "@baton/core";
import { addNode, nodes, Store, submitChange, taskItem, tasksOf } from "@baton/store";
import { EdgeStore, type RouteTable } from "@baton/store/edge";
import { VipReconciler } from "../../../apps/worker/src/calls/node-vips.ts";
import { Pulls } from "../../../apps/worker/src/containers/pulls.ts";
import type { NodeContext } from "../../../apps/worker/src/context.ts";
import { KeptImages } from "../../../apps/worker/src/nodes/kept-images.ts";
import { patchNode } from "../../../apps/worker/src/nodes/patch.ts";
import { resync } from "../../../apps/worker/src/nodes/resync.ts";
import { StrayRemover } from "../../../apps/worker/src/nodes/strays.ts";
import { runControlItem, runNodeItem } from "../../../apps/worker/src/reconcilers/index.ts";
import { logOf, storeSettings } from "../history/settings.ts";
import { SimulatedEngine } from "../machine/engine.ts";
import { Machine } from "../machine/machine.ts";
import { Process } from "../process.ts";
import { LogArchive } from "../stand-ins/log-archive.ts";
import { networkProber } from "../stand-ins/prober.ts";
import { type App, World } from "../world.ts";

const [stack, service, port] = ["shop", "shop_web", 8000];

/** The real route feed. The test says what is in flight. */
class ScriptedEdge {
  /** By task. */
  inFlight: Record<string, InFlight> = {};
  readonly #process: Process;
  #table: RouteTable = new Map();

  constructor(world: World) {
    const process = (this.#process = new Process(world, "edge", "n1"));
    process.after(0, () =>
      new EdgeStore(storeSettings(process), logOf(process)).followRoutes({
        apply: (table) => void (this.#table = table),
        report: () => ({ inFlight: this.inFlight, held: {}, listeners: { [port]: true }, reached: [] }),
        probe: () => {},
      }),
    );
  }

  routesTo({ id }: Task) {
    return this.#table.get(service)?.ports.some(({ targets }) => targets.some(({ task }) => task === id)) ?? false;
  }

  setConnected(isConnected: boolean) {
    this.#process.isCutFromRedis = !isConnected;
    this.#process.world.redis.reconsider();
  }
}

/** One node, one edge and one stop-first service with one replica. */
export class ScriptedWorker {
  readonly world = new World(1);
  readonly machine = new Machine(this.world);
  readonly edge = new ScriptedEdge(this.world);
  readonly #process = new Process(this.world, "worker", "n1");
  readonly #events: { task: string; what: string }[] = [];
  #context!: NodeContext;
  #strays!: StrayRemover;
  #node = "";
  #changes = 0;

  static async open() {
    const worker = new ScriptedWorker();
    await worker.#open();
    return worker;
  }

  /** Deploys the image `app:VERSION`, and returns the service's newest task. No step runs. */
  async deploy(version: number, app: Partial<App> = {}, { isTorn = false, mode = "replicated" } = {}) {
    const [image, id] = [`app:${version}`, `change-${++this.#changes}`];
    const program = { bootMs: 0, shutdownMs: 10, ...app };
    this.world.registry.set(image, { pinned: `app@sha256:${version}`, app: program, pullMs: 10, isTorn });
    const web = ServiceSpec.parse({
      mode,
      template: { image, networks: [{ name: "shop_default" }], stopGraceMs: 3000 },
      ingress: { ports: [{ published: port, target: 80 }] },
      update: { monitorMs: 5000 },
      drainTimeoutMs: 30_000,
    });
    await this.#run(async () => {
      const { store } = this.#context;
      await submitChange(store, { stack, id, request: { kind: "deploy", spec: { services: { web } }, prune: false } });
      await runControlItem(store, { kind: "stack", stack });
      await runNodeItem(this.#context, { kind: "images", node: this.#node, stack, change: id });
      await runControlItem(store, { kind: "stack", stack });
    });
    await this.plan();
    return (await this.tasks()).toSorted((a, b) => a.createdAt - b.createdAt).at(-1)!;
  }

  /** Deploys version 1, and returns its task once the edge routes to it. */
  async serving(app: Partial<App> = {}) {
    const task = await this.deploy(1, app);
    await this.step(task);
    await this.plan();
    if (!this.edge.routesTo(task)) throw new Error(`The first task is not routed: ${this.eventsOf(task).join(", ")}`);
    return task;
  }

  /** Prepares version 2, which makes the planner stop version 1. Returns the new task. */
  async beginUpdate() {
    const next = await this.deploy(2);
    await this.step(next);
    await this.plan();
    return next;
  }

  /** Runs the service's planner, and gives the edge the time to confirm. */
  async plan() {
    await this.#run(() => runControlItem(this.#context.store, { kind: "service", service }));
    await this.wait(50);
  }

  /** Runs the task's steps until it has to wait, and returns it as it is then stored. */
  async step(task: Task) {
    await this.#run(() => runNodeItem(this.#context, taskItem(task)));
    return (await this.tasks()).find(({ id }) => id === task.id)!;
  }

  /** Lists the node's containers, and takes each stray one step towards its removal. */
  resync() {
    return this.#run(async () => {
      const { documents } = this.#context.store;
      const { mismatched, strays } = await resync(this.#context, (await documents.get(nodes, this.#node))!);
      await this.#strays.remove(strays);
      return { mismatched, strays, orphans: (await documents.get(nodes, this.#node))!.orphans };
    });
  }

  get engine() {
    return this.#context.engine;
  }

  syncVips(options?: { thorough: boolean }) {
    return this.#run(() => this.#context.vips.reconcile(options));
  }

  tasks() {
    return this.#run(() => this.#context.store.documents.list(tasksOf(service)));
  }

  /** Changes a task's record behind the planner's back. `undefined` deletes it. */
  edit({ id }: Task, changes: Partial<Task> | undefined) {
    return this.#run(() =>
      this.#context.store.documents.transact(async (transaction) => {
        const task = (await transaction.get(tasksOf(service), id))!;
        transaction.replace(tasksOf(service), id, task, changes && { ...task, ...changes });
      }),
    );
  }

  /** Notes that the node is back after it was lost. */
  markReturned() {
    const { store } = this.#context;
    return this.#run(() => patchNode(store, this.#node, () => ({ returnedAt: store.now() })));
  }

  /** Redis loses one write that the worker has seen, and keeps all before it. */
  async rewindRedis() {
    const snapshot = this.world.redis.snapshot();
    await this.#run(() => this.#context.store.documents.transact((write) => write.put({ name: "lost" }, "one", 1)));
    this.world.redis.restore(snapshot);
    await this.tasks();
  }

  /** Starts another edge, which knows only what Redis has. */
  async startEdge() {
    const edge = new ScriptedEdge(this.world);
    await this.wait(50);
    return edge;
  }

  async emptyRedis() {
    this.world.redis.restore();
    await this.#addNode();
  }

  wait(ms: number) {
    return this.world.clock.run(ms);
  }

  containerOf({ id }: Task) {
    return this.machine.containers.find(({ labels }) => labels["baton.task"] === id);
  }

  /** In order: each state that was stored for the task, and what the engine did to its container, as `docker VERB`. */
  eventsOf({ id }: Task) {
    return [...new Set(this.#events.filter(({ task }) => task === id).map(({ what }) => what))];
  }

  countOf({ id }: Task, event: string) {
    return this.#events.filter(({ task, what }) => task === id && what === event).length;
  }

  async #open() {
    const note = (task: string, what: string) => void this.#events.push({ task, what });
    this.world.observer = {
      created: ({ labels }) => note(labels["baton.task"]!, "docker create"),
      acting: (action, { labels }) => note(labels["baton.task"]!, `docker ${action}`),
      ruled: () => {},
      writing: () => {},
      erasing: () => {},
      replacing: () => {},
      committed(writes) {
        for (const { collection, id, text } of writes)
          if (collection === tasksOf(service).name && text) note(id, (JSON.parse(text) as Task).state);
      },
    };
    const process = this.#process;
    const store = await this.#run(async () => new Store(storeSettings(process), logOf(process)));
    await this.wait(50);
    const engine = new SimulatedEngine(process, this.machine);
    const prober = (await this.#run(async () => networkProber())) as NodeContext["prober"];
    this.#node = (await this.#addNode(store)).id;
    const [pulls, images] = [new Pulls(engine, () => {}), new KeptImages(store, engine, this.#node)];
    const base = { store, engine, addressPool: "10.208.0.0/12" };
    const keepLog = async () => ({ keptLog: await new LogArchive().keep() });
    this.#context = { ...base, keepLog, prober, pulls, images, vips: new VipReconciler(base, this.#node) };
    this.#strays = new StrayRemover(this.#context);
    await this.resync();
  }

  #addNode(store = this.#context.store) {
    const node = { name: "n1", host: "n1", endpoint: "unix:///docker.sock", engine: this.machine.facts() };
    return this.#run(() => addNode(store, node));
  }

  async #run<Result>(work: () => Promise<Result>): Promise<Result> {
    let outcome: Promise<Result> | undefined;
    this.#process.after(0, () => {
      const running = work();
      const end = () => void (outcome = running);
      running.then(end, end);
    });
    await this.world.clock.run(60_000, () => outcome !== undefined);
    if (this.world.violation || !outcome) throw new Error(this.world.violation?.message ?? "The call never ended.");
    return outcome;
  }
}
