import { type EngineCredentials, type EngineFacts, isResynced, isSame, isShipped, type Node } from "@baton/core";
import { type ContainerEvent, type Engine, EngineError, type EngineTools, openEngine, VIP_LABEL } from "@baton/engine";
import { type Consumer, hostId, type WorkItem, nodeIdOf, nodeQueue, type Store, taskItem } from "@baton/store";
import { checkVipSupport, VipReconciler } from "../calls/node-vips.ts";
import { SERVICE_LABEL, TASK_LABEL } from "../containers/labels.ts";
import { networkProber } from "../containers/prober.ts";
import { Pulls } from "../containers/pulls.ts";
import type { DueTime, NodeContext } from "../context.ts";
import type { Dispatcher } from "../dispatcher.ts";
import { runNodeItem } from "../reconcilers/index.ts";
import { keepLog } from "../logs/keep-log.ts";
import type { LogArchive } from "../logs/log-archive.ts";
import { Loop } from "../loop.ts";
import type { ErrorLog } from "../error-log.ts";
import { patchNode } from "./patch.ts";
import { requestHandlers } from "./relayed-requests.ts";
import { cleanUp, notePulled } from "./clean-up.ts";
import { DISK_EVERY_MS, DiskWatch } from "./disk-watch.ts";
import { KeptImages } from "./kept-images.ts";
import { joinOverlay } from "./overlay.ts";
import { isOwnAddress } from "./own-address.ts";
import { resync } from "./resync.ts";
import { ShippedImages } from "./shipped-images.ts";
import { StrayRemover } from "./strays.ts";

const PING_EVERY_MS = 2000;
const RESYNC_EVERY_MS = 15_000;
const FACTS_EVERY_MS = 60_000;
const CLEAN_UP_EVERY_MS = 10 * 60_000;
const FIRST_CLEAN_UP_MS = 3000;
const GUARD_EVERY_MS = 30_000;
/** A short wait lets one pass serve all the tasks that change together. */
const GUARD_AFTER_MS = 250;
const STEPS_AT_ONCE = 32;

export interface LinkSettings {
  store: Store;
  dispatcher: Dispatcher;
  errors: ErrorLog;
  logs: LogArchive;
  addressPool: string;
  /** Whether there is a webhook. */
  notifies: boolean;
}

export const isLocalSocket = (endpoint: string): boolean => endpoint.startsWith("unix://");

/** Every host has a socket of the same path, so for a socket the engine's identity must match exactly. */
export function isEngineOf(node: Node, facts: EngineFacts): boolean {
  const isSameEngine = facts.id === node.engine.id;
  if (!isLocalSocket(node.endpoint)) return isSameEngine || facts.hostname === node.engine.hostname;
  return nodeIdOf(facts) === nodeIdOf(node.engine) || (isSameEngine && node.host === hostId());
}

/** A socket can be shared with a worker in another network, from which the node's containers are out of reach. */
function hostOf({ endpoint, host, address }: Node): string | undefined {
  if (!isLocalSocket(endpoint)) return undefined;
  return host === undefined || address === undefined || isOwnAddress(address) ? hostId() : host;
}

/** One worker's connection to one node. It serves the node's queue for as long as it reaches the engine. */
export class NodeLink {
  node: Node;
  readonly #settings: LinkSettings;
  readonly #context: NodeContext & { engine: EngineTools };
  readonly #strays: StrayRemover;
  readonly #shipped: ShippedImages;
  readonly #disk: DiskWatch;
  readonly #loops: Record<"ping" | "resync" | "refresh" | "cleanUp" | "guard" | "disk", Loop>;
  #reachedAt = -Infinity;
  #retryAt = 0;
  #session: { consumer: Consumer; events: AbortController } | undefined;
  #resyncedEpoch: string | undefined;
  #wasCheckedForVips = false;
  #closed = false;

  constructor(node: Node, settings: LinkSettings) {
    const { store, addressPool, errors, logs } = settings;
    const credentials =
      node.credentials && (JSON.parse(store.vault.unseal(node.credentials).toString()) as EngineCredentials);
    const engine = openEngine(node.endpoint, credentials || undefined);
    this.node = node;
    this.#settings = settings;
    const report = (error: unknown): void => errors.report(error, { node: node.name });
    const images = new KeptImages(store, engine, node.id);
    this.#shipped = new ShippedImages(store, engine, images, node);
    const ensureImage: Engine["ensureImage"] = async (image, options) => {
      if (isShipped(image)) await this.#shipped.obtain(image, options.platform);
      return engine.ensureImage(image, options);
    };
    const pulls = new Pulls({ ensureImage }, (image, { wasMissing }) => {
      if (wasMissing) notePulled(store, node.id, image).catch(report);
      images.keep(image).then(() => this.#loops.guard.soon(GUARD_AFTER_MS), report);
    });
    const vips = new VipReconciler({ store, engine, addressPool }, node.id);
    this.#context = {
      keepLog: (task, container) => keepLog(logs, engine, task, container),
      store,
      engine,
      addressPool,
      pulls,
      images,
      vips,
      prober: networkProber(),
    };
    this.#strays = new StrayRemover(this.#context);
    this.#disk = new DiskWatch(store, engine, node.id, settings);
    this.#loops = {
      disk: new Loop(DISK_EVERY_MS, async () => this.#session && this.#disk.measureIfDue(), report),
      ping: new Loop(PING_EVERY_MS, () => this.#ping(), report),
      resync: new Loop(RESYNC_EVERY_MS, () => this.#resync(), report),
      refresh: new Loop(FACTS_EVERY_MS, () => this.#refresh(), report),
      guard: new Loop(GUARD_EVERY_MS, async () => this.#session && images.guard(), report),
      cleanUp: new Loop(CLEAN_UP_EVERY_MS, () => this.#cleanUp(), report),
    };
  }

  get isReached(): boolean {
    return performance.now() - this.#reachedAt < 2 * PING_EVERY_MS;
  }

  /** Called with each new reading of the store. */
  follow(node: Node, { wantsOverlay }: { wantsOverlay: boolean }): void {
    this.node = node;
    const { generation, epoch } = this.#context.store.connection;
    if (!isResynced(node, generation) || this.#resyncedEpoch !== epoch) this.#loops.resync.soon();
    if (wantsOverlay && !node.overlay && !node.overlayProblem) this.#loops.refresh.soon();
  }

  /** Takes no further item. The engine stays open for those under way until `close`. */
  retire(): void {
    this.#closed = true;
    this.#endSession();
    for (const loop of Object.values(this.#loops)) void loop.stop();
  }

  close(): void {
    this.retire();
    this.#context.engine.close();
  }

  async #ping(): Promise<void> {
    const isElsewhere = isLocalSocket(this.node.endpoint) && this.node.host !== hostId();
    // Another host's socket is tried only in case this host is that one after a reboot.
    if (isElsewhere && !this.#session && this.node.state === "ready" && performance.now() < this.#retryAt) return;
    try {
      await this.#context.engine.ping();
      if (!this.#session) await this.#beginSession();
      this.#reachedAt = performance.now();
    } catch (error) {
      this.#endSession();
      this.#retryAt = performance.now() + FACTS_EVERY_MS;
      if (!isElsewhere) throw error;
    }
  }

  async #beginSession(): Promise<void> {
    const { store, engine } = this.#context;
    const { id, name, endpoint } = this.node;
    if (!isEngineOf(this.node, await engine.facts())) {
      throw new EngineError(
        "refused",
        `Another engine now answers at ${endpoint}. Remove the node ${name}, then add it again.`,
      );
    }
    const events = new AbortController();
    const { ended } = await engine.watchContainers(TASK_LABEL, (event) => this.#onEvent(event), events.signal);
    const onVipEvent = ({ action }: ContainerEvent): unknown => action === "die" && this.#enqueueVips();
    await engine.watchContainers(VIP_LABEL, onVipEvent, events.signal);
    if (this.#closed) return events.abort();
    const session = {
      events,
      consumer: this.#settings.dispatcher.consume(nodeQueue(id), STEPS_AT_ONCE, (item) => this.#run(item)),
    };
    this.#session = session;
    store.relay.serve(id, requestHandlers(store, engine, id, this.#disk, this.#shipped), events.signal);
    const lose = (): void => void (this.#session === session && this.#endSession());
    void ended.then(lose, lose);
    this.#loops.disk.soon();
    this.#loops.resync.soon();
    this.#loops.refresh.soon();
  }

  #enqueueVips(): void {
    this.#settings.dispatcher.enqueue([{ kind: "vips", node: this.node.id }]);
  }

  #endSession(): void {
    const session = this.#session;
    this.#session = undefined;
    session?.events.abort();
    session?.consumer.close().catch(() => {});
  }

  #onEvent({ action, labels }: ContainerEvent): void {
    const [id, service] = [labels[TASK_LABEL], labels[SERVICE_LABEL]];
    if (action === "destroy") this.#loops.guard.soon(GUARD_AFTER_MS);
    if (id && service && action !== "destroy")
      this.#settings.dispatcher.enqueue([taskItem({ node: this.node.id, service, id })]);
  }

  /** Guarantee 7: after a restart of Redis, only containers' labels may show that it lost writes, so resync first. */
  #run(item: WorkItem): Promise<DueTime> {
    const { store } = this.#context;
    if (this.#resyncedEpoch === store.connection.epoch) return runNodeItem(this.#context, item);
    this.#loops.resync.soon();
    return Promise.resolve(store.now() + 100);
  }

  async #resync(): Promise<void> {
    if (!this.#session) return;
    const { epoch } = this.#context.store.connection;
    const { mismatched, strays } = await resync(this.#context, this.node);
    if (this.#resyncedEpoch === undefined) this.#loops.cleanUp.soon(FIRST_CLEAN_UP_MS);
    this.#resyncedEpoch = epoch;
    this.#settings.dispatcher.enqueue(mismatched);
    this.#enqueueVips();
    if (strays.length > 0) this.#loops.resync.soon(1000);
    await this.#strays.remove(strays);
  }

  async #cleanUp(): Promise<void> {
    if (!this.#session || this.#resyncedEpoch !== this.#context.store.connection.epoch) return;
    await this.#context.images.keepAll().finally(() => cleanUp(this.#context, this.node.id));
  }

  async #refresh(): Promise<void> {
    if (!this.#session) return;
    const { store, engine } = this.#context;
    const overlay = await joinOverlay(this.#context, this.node);
    // On an overlay a deploy counts on every node, so a node that joins one is checked in full.
    if (this.node.host === hostId() && (!this.#wasCheckedForVips || overlay?.overlay)) {
      await checkVipSupport(this.#context, this.node, !overlay?.overlay);
      this.#wasCheckedForVips = true;
    }
    const facts = await engine.facts();
    if (!overlay && isSame([this.node.engine, this.node.host], [facts, hostOf(this.node)])) return;
    await patchNode(store, this.node.id, (node) => {
      const isJoined = facts.swarm !== "none" && (overlay?.overlay ?? node.overlay);
      return {
        ...overlay,
        engine: facts,
        host: hostOf(node),
        overlay: isJoined || undefined,
        ...(isJoined && { overlayProblem: undefined }),
      };
    });
  }
}
