import {
  type Action,
  type Author,
  type Change,
  type ChangeRequest,
  type Claims,
  type Decision,
  dependenciesOf,
  type Termination,
  type ImageLookup,
  type Inventory,
  type InventoryRound,
  imagesOf,
  listenersNeeded,
  type LiveEdge,
  nextStep,
  type Node,
  type Pin,
  planService,
  planStack,
  type Preview,
  previewAction,
  type Release,
  type StackInput,
  type Service,
  type ServiceRoutes,
  type ServiceSpec,
  type Stack,
  type Task,
  type VolumeOperation,
} from "../index.ts";
import { node } from "./fixtures.ts";

/** The stack `shop` in memory. Both planners run after every act; tasks move only when a test moves them. */
export class World {
  now = 1_000_000;
  generation = "g1";
  hasOverlays = false;
  nodes: Node[];
  stack: Stack | undefined;
  releases: Release[] = [];
  services = new Map<string, Service>();
  tasks: Task[] = [];
  routes = new Map<string, ServiceRoutes>();
  claims = new Map<string, Claims>();
  pins: Pin[] = [];
  volumeOperations: VolumeOperation[] = [];
  /** By service: when each pass since the last act asked for another. */
  wakes = new Map<string, (number | undefined)[]>();
  /** Laid over the report of the one edge, which otherwise has every port open. */
  edge: Partial<LiveEdge> = {};
  /** Unset leaves it unknown where edges run. */
  edgeHosts: string[] | undefined;
  lookUp = (image: string, _node: string): ImageLookup => ({ found: "registry", pinned: `${image}@sha256:1` });
  inventory = (_node: string): Inventory => ({ networks: [], volumes: [] });
  /** How often the planners run after each act. A test that loops until nothing moves needs fewer. */
  rounds = 6;
  #passes = 0;

  constructor(...nodes: Node[]) {
    this.nodes = nodes.length > 0 ? nodes : [node("n1")];
  }

  ask(request: ChangeRequest, author?: Author): Decision {
    const change: Change = {
      id: "c",
      stack: "shop",
      order: 1,
      createdAt: request.kind === "restart" ? this.now : 0,
      request,
      author,
      lookups: {},
      credentials: {},
    };
    const current = request.kind === "update" ? this.service(request.service)?.target.spec : undefined;
    for (let round = 0; round < 4; round++) {
      const { decided, question, inventory } = this.#planStack([change]);
      if (decided) return this.plan() && decided.decision;
      if (inventory) change.inventory = { ...inventory.round, answers: this.#answersTo(inventory.round) };
      for (const id of question?.nodes ?? []) {
        change.lookups[id] = Object.fromEntries(
          imagesOf(change, current, [...this.services.values()]).map(({ image }) => [image, this.lookUp(image, id)]),
        );
      }
    }
    throw new Error("The change was not decided.");
  }

  deploy(services: Record<string, ServiceSpec>, options = {}): Decision {
    return this.ask({ kind: "deploy", spec: { services }, prune: false, ...options });
  }

  /** Deploys, and lets everything go well. */
  run(services: Record<string, ServiceSpec>): this {
    this.deploy(services);
    return this.settle();
  }

  plan(): this {
    this.wakes.clear();
    for (let round = 0; round < this.rounds; round++) {
      this.#planStack([]);
      for (const name of this.services.keys()) this.#planService(name);
    }
    return this;
  }

  wait(ms: number): this {
    this.now += ms;
    return this.plan();
  }

  setNode(name: string, changes: Partial<Node>): this {
    this.nodes = this.nodes.map((one) => (one.name === name ? { ...one, ...changes } : one));
    return this.plan();
  }

  #move(applies: (task: Task) => boolean, changes: (task: Task) => Partial<Task>, slot?: string): this {
    const answers = (task: Task): boolean => this.nodes.some(({ id, state }) => id === task.node && state === "ready");
    const isChosen = (task: Task): boolean =>
      slot === undefined || task.slot === slot || task.service === `shop_${slot}`;
    const moving = this.tasks.filter((task) => answers(task) && isChosen(task) && applies(task));
    this.tasks = this.tasks.map((task) => (moving.includes(task) ? { ...task, ...changes(task) } : task));
    return moving.length > 0 ? this.plan() : this;
  }

  prepare(slot?: string): this {
    const applies = (task: Task): boolean =>
      task.state === "pending" && !task.ending && (task.notBefore ?? 0) <= this.now;
    return this.#move(applies, () => ({ state: "prepared" }), slot);
  }

  start(slot?: string): this {
    const endpoints = (task: Task): Task["endpoints"] =>
      Object.fromEntries(task.template.routedPorts.map((port) => [port, { published: { address: "10.0.0.1", port } }]));
    return this.#move(
      ({ state, desired }) => state === "prepared" && desired === "running",
      (task) => ({ state: "running", startedAt: this.now, engineStartedAt: this.now, endpoints: endpoints(task) }),
      slot,
    );
  }

  ready(slot?: string): this {
    const applies = ({ state, desired, job }: Task): boolean => state === "running" && desired === "running" && !job;
    return this.#move(applies, () => ({ state: "ready", readyAt: this.now }), slot);
  }

  /** Prepares, starts and readies whatever may. */
  boot(slot?: string): this {
    return this.prepare(slot).start(slot).ready(slot);
  }

  prove(slot?: string): this {
    return this.#move(
      ({ state }) => state === "ready",
      () => ({ proven: true }),
      slot,
    );
  }

  remove(slot?: string): this {
    return this.#move(
      ({ desired }) => desired === "stopped",
      () => ({ state: "removed" }),
      slot,
    );
  }

  adopt(found: (task: Task) => Partial<Task> = () => ({})): this {
    return this.#move(
      (task) => nextStep(task) === "adopt",
      (task) => ({ unexamined: undefined, outlivedLoss: true, ...found(task) }),
    );
  }

  /** Ends the newest started task of a slot, or of a service given by its short name. */
  end(slot: string, ending: Partial<Termination> = {}): this {
    const live = this.tasks.filter(
      (task) => (task.slot === slot || task.service === `shop_${slot}`) && task.desired === "running",
    );
    const { exitCode = 1 } = ending;
    const whole: Termination = {
      kind: "exited",
      exitCode,
      message: `exited with code ${exitCode}`,
      at: this.now,
      ...ending,
    };
    return this.#move(
      (task) => task === live.at(-1),
      () => ({ ending: whole }),
    );
  }

  settle(): this {
    this.plan();
    for (let round = 0; round < 12; round++) this.remove().boot().prove();
    return this;
  }

  service(short = "web"): Service {
    return this.services.get(`shop_${short}`)!;
  }

  get release(): Release {
    return this.releases.at(-1)!;
  }

  /** Each task as `slot version state`, where a task that was asked to stop is `leaving`, and one that may start is `starting`. */
  show(short = "web"): string[] {
    const stateOf = ({ desired, state, asleep }: Task): string => {
      if (desired === "stopped") return "leaving";
      if (asleep) return "asleep";
      return desired === "running" && state !== "ready" ? "starting" : state;
    };
    return this.tasksOf(short).map((task) => `${task.slot} ${task.template.environment.VERSION} ${stateOf(task)}`);
  }

  tasksOf(short = "web"): Task[] {
    return this.tasks
      .filter(({ service }) => service === `shop_${short}`)
      .toSorted((a, b) => a.slot.localeCompare(b.slot));
  }

  nodesOf(short = "web"): string[] {
    return this.tasksOf(short).map((task) => task.node);
  }

  /** A world that goes on from here by itself. */
  copy(): World {
    const { lookUp, inventory, ...state } = this as World;
    const copy = Object.assign(new World(), structuredClone(state), { lookUp, inventory });
    copy.#passes = this.#passes;
    return copy;
  }

  preview(request: Action): Preview {
    const first = previewAction(this.#stackInput([]), request);
    if (!("query" in first)) return first;
    return previewAction(this.#stackInput([]), request, { answers: this.#answersTo(first) }) as Preview;
  }

  #answersTo({ nodes }: InventoryRound): InventoryRound["answers"] {
    return Object.fromEntries(nodes.map((id) => [id, this.inventory(id)]));
  }

  #stackInput(changes: Change[]): StackInput {
    const { now, generation, stack, releases, nodes, hasOverlays } = this;
    const services = [...this.services.values()];
    return {
      now,
      generation,
      name: "shop",
      stack,
      releases,
      changes,
      services,
      otherReleases: [],
      claims: [...this.claims.values()],
      pins: this.pins,
      tasks: this.tasks,
      volumeOperations: this.volumeOperations,
      edgeHosts: this.edgeHosts,
      callers: [this.edge.callers ?? {}],
      nodes,
      hasOverlays,
    };
  }

  #planStack(changes: Change[]): ReturnType<typeof planStack> {
    const plan = planStack(this.#stackInput(changes));
    this.stack = plan.stack;
    this.releases = plan.releases;
    for (const service of plan.services) this.services.set(service.name, service);
    return plan;
  }

  #planService(name: string): void {
    const { now, generation, nodes, pins } = this;
    const service = this.services.get(name)!;
    const listeners = Object.fromEntries(
      listenersNeeded(service.target.spec.ingress).map((key) => [key, true as const]),
    );
    const plan = planService({
      now,
      generation,
      nonce: `${this.#passes++}`,
      service,
      tasks: this.tasks.filter((task) => task.service === name),
      nodes,
      claims: [...this.claims.values()].filter((claim) => claim.service !== name),
      pins,
      prerequisites: dependenciesOf(service, [...this.services.values()]).map((one) => ({
        ...one,
        tasks: this.tasks.filter((task) => task.service === one.service.name),
      })),
      edges: [{ id: "e1", host: "h1", applied: 0, inFlight: {}, held: {}, listeners, ...this.edge }],
    });
    const set = <Value>(map: Map<string, Value>, value: Value | undefined): unknown =>
      value ? map.set(name, value) : map.delete(name);
    set(this.services, plan.service);
    this.wakes.set(name, [...(this.wakes.get(name) ?? []), plan.wakeAt]);
    this.tasks = [...this.tasks.filter((task) => task.service !== name), ...plan.tasks];
    this.nodes = nodes.map((one) => ({
      ...one,
      orphans: one.orphans.filter(({ id }) => !plan.tasks.some((task) => task.id === id)),
    }));
    if (!plan.shared) return;
    set(this.routes, plan.shared.routes);
    set(this.claims, plan.shared.claims);
    this.pins = [...pins.filter((pin) => pin.service !== name), ...plan.shared.pins];
  }
}
