import { type ChangeRequest, RefusedError, type StackSpec } from "@baton/core";
import {
  addNode,
  enableNetwork,
  removeNode,
  requestRun,
  Store,
  StoreUnavailableError,
  submitChange,
  updateNode,
} from "@baton/store";
import type { Checker } from "../checker/checker.ts";
import type { Machine } from "../machine/machine.ts";
import { Process } from "../process.ts";
import type { World } from "../world.ts";
import type { Cluster } from "./cluster.ts";
import { Files } from "./files.ts";
import { logOf, storeSettings } from "./settings.ts";
import { VolumeCommands } from "./volume-commands.ts";

const RETRY_MS = 500;

function describe(request: ChangeRequest): string {
  if (request.kind !== "deploy") return JSON.stringify(request).replaceAll('"', "");
  const services = Object.entries(request.spec.services).map(([short, spec]) => {
    const { template, update, replicas, job, autoscale, canary, onNodeLoss, restart } = spec;
    const traits = Object.entries({
      job,
      exclusive: spec.exclusive,
      [`"${spec.schedule?.cron}"/${spec.schedule?.overlap}`]: spec.schedule,
      canary,
      volume: template.mounts[0],
      "host-port": template.hostPorts[0],
    });
    return [
      `${short}=${template.image}`,
      replicas === undefined ? "global" : `x${replicas}`,
      `${update.order}/${update.parallelism}/${update.failureAction}`,
      ...traits.flatMap(([name, value]) => (value ? name : [])),
      ...(autoscale ? [`autoscale(${autoscale.min},${autoscale.sleep})`] : []),
      ...(onNodeLoss === "wait" ? ["wait"] : []),
      ...(restart.condition === "none" ? ["once"] : []),
    ].join(" ");
  });
  return `deploy${request.prune ? " --prune" : ""} ${services.join(", ")}`;
}

/** Someone at the CLI, and the API that they talk to. */
export class User {
  readonly api: Process;
  readonly stacks: Files[];
  /** Commands that have not reached the store yet. */
  unsent = 0;
  readonly #world: World;
  readonly #cluster: Cluster;
  readonly #checker: Checker;
  readonly #volumes: VolumeCommands;
  #store: Store | undefined;
  #changes = 0;

  constructor(world: World, cluster: Cluster, checker: Checker) {
    this.#world = world;
    this.#cluster = cluster;
    this.#checker = checker;
    this.api = new Process(world, "api", "n1");
    this.api.after(0, () => (this.#store = new Store(storeSettings(this.api), logOf(this.api))));
    this.#volumes = new VolumeCommands(this.api, checker);
    this.stacks = [
      new Files(world, "shop", 8000),
      ...(world.random.chance(0.07) ? [new Files(world, "blog", 8100)] : []),
    ];
  }

  /** Returns the change's id. */
  submit(stack: string, request: ChangeRequest): string {
    const id = `change-${++this.#changes}`;
    this.#checker.asked(stack, request);
    this.#command(`${id} of ${stack}: ${describe(request)}`, (store) => submitChange(store, { stack, id, request }));
    return id;
  }

  deploy(stack: string, spec: StackSpec, prune: boolean): string {
    return this.submit(stack, { kind: "deploy", spec, prune });
  }

  addNode(machine: Machine): void {
    const { name, address } = machine;
    const node = { name, address, endpoint: `tcp://${address}:2376`, engine: machine.facts() };
    this.#command(`node add ${name}`, (store) => addNode(store, node));
  }

  updateNode(name: string, update: Parameters<typeof updateNode>[2]): void {
    this.#command(`node update ${name} ${JSON.stringify(update).replaceAll('"', "")}`, (store) =>
      updateNode(store, name, update),
    );
  }

  enableNetwork(): void {
    this.#command("network enable", enableNetwork);
  }

  moveVolume(): void {
    this.#command("volume move", (store) => this.#volumes.move(store));
  }

  /** Does one thing, whatever is going on. */
  act(): void {
    const { random, machines } = this.#world;
    const files = random.pick(this.stacks);
    const { stack } = files;
    const service = random.pick(files.services);
    const [machine, remote] = [random.pick(machines), machines.length > 1 ? random.pick(machines.slice(1)) : undefined];
    const scope = (): { service?: string } => (random.chance(0.5) ? { service } : {});
    const actions = {
      deploy: () => this.deploy(stack, files.next({ sound: false }), random.chance(0.5)),
      update: () => this.submit(stack, { kind: "update", service, image: files.image(service, false) }),
      force: () => this.submit(stack, { kind: "update", service, force: true }),
      stop: () => this.submit(stack, { kind: "stop", ...scope() }),
      start: () => this.submit(stack, { kind: "start", ...scope() }),
      restart: () => this.submit(stack, { kind: "restart", ...scope(), spread: random.chance(0.5) }),
      scale: () => this.submit(stack, { kind: "scale", replicas: { [service]: random.between(0, 4) } }),
      rollback: () => this.submit(stack, { kind: "rollback" }),
      promote: () => this.submit(stack, { kind: "promote", full: random.chance(0.5) }),
      abort: () => this.submit(stack, { kind: "abort" }),
      remove: () => this.submit(stack, { kind: "remove" }),
      drain: () => this.updateNode(machine.name, { availability: random.pick(["drain", "drain", "active"]) }),
      label: () => this.updateNode(machine.name, { addLabels: { away: random.pick(["yes", "no"]) } }),
      addNode: () => remote && this.addNode(remote),
      removeNode: () => remote && this.#removeNode(remote.name, random.chance(0.7)),
      run: () => this.#run(`${stack}_cron`),
      move: () => this.moveVolume(),
      backup: () => this.#command("volume backup", (store) => this.#volumes.backUp(store)),
      backupLive: () => this.#command("volume backup --live", (store) => this.#volumes.backUp(store, true)),
      removeVolume: () => this.#command("volume rm", (store) => this.#volumes.remove(store, false)),
      removeOld: () => this.#command("volume rm --old", (store) => this.#volumes.remove(store, true)),
      // Docker itself protects a volume for as long as a container mounts it.
      clearOut: () => {
        this.submit(stack, { kind: random.pick(["stop", "remove"] as const) });
        const isOldOnly = random.chance(0.5);
        this.#command(`volume rm${isOldOnly ? " --old" : ""}, in a moment`, (store) =>
          this.#volumes.remove(store, isOldOnly, 5000),
        );
      },
      retire: () => this.#command("node drain --move-volumes", (store) => this.#volumes.retire(store)),
      restore: () => this.#command("volume restore", (store) => this.#volumes.restore(store)),
      cancel: () => this.#command("volume cancel", (store) => this.#volumes.cancel(store)),
      network: () => this.enableNetwork(),
      traffic: () => this.#cluster.sendTraffic(`${stack}_${service}`, random.span(10, 4000), random.pick([1, 1, 6])),
    };
    const changes = { deploy: 12, update: 2, force: 1, scale: 4, rollback: 2, promote: 1, abort: 1, remove: 1 };
    const others = { drain: 2, label: 1, addNode: 1, removeNode: 1, network: 0.3, traffic: 3 };
    const lifecycle = this.#world.hasSuspensions ? { stop: 4, start: 4, restart: 4 } : {};
    const runs = this.#world.hasSchedule ? { run: 4, stop: 1, start: 1 } : {};
    const more = { backupLive: 5, removeVolume: 4, removeOld: 4, clearOut: 8, retire: 5 };
    // Removing a node gives up its volumes, and with them the writes that the checker looks for.
    const volumes = this.#world.hasVolumeOperations
      ? { move: 20, backup: 5, restore: 10, cancel: 3, stop: 1, start: 1, removeNode: 0, ...more }
      : {};
    actions[random.weighted<keyof typeof actions>({ ...changes, ...others, ...lifecycle, ...runs, ...volumes })]();
  }

  #run(service: string): void {
    const { random } = this.#world;
    const request = { id: random.hex(12), entrypoint: random.pick([undefined, ["other"]]) };
    this.#command(`run ${service} ${request.entrypoint?.join() ?? ""}`, (store) => requestRun(store, service, request));
  }

  #removeNode(name: string, force: boolean): void {
    this.#command(`node rm ${force ? "--force " : ""}${name}`, (store) => removeNode(store, name, { force }));
  }

  /** As the CLI does, it tries again while Redis is away. */
  #command(title: string, send: (store: Store) => Promise<unknown>): void {
    const world = this.#world;
    const attempt = (): void => {
      send(this.#store!).then(
        () => this.unsent--,
        (error: Error) => {
          if (error instanceof StoreUnavailableError) return void this.api.after(RETRY_MS, attempt);
          if (!(error instanceof RefusedError)) world.fail("error", `${title}: ${error.stack}`);
          world.note(`refused: ${error.message}`);
          this.unsent--;
        },
      );
    };
    world.note(`USER ${title}`);
    this.unsent++;
    this.api.after(10, attempt);
  }
}
