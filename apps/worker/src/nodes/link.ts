import { type EngineCredentials, type EngineFacts, isSame, type Node } from "@baton/core";
import { type ContainerEvent, EngineError, type EngineTools, openEngine } from "@baton/engine";
import { type Consumer, hostId, type Job, nodeIdOf, nodeQueue, type Store, taskJob } from "@baton/store";
import { SERVICE_LABEL, TASK_LABEL } from "../containers/labels.ts";
import { networkProber } from "../containers/prober.ts";
import { Pulls } from "../containers/pulls.ts";
import type { DueTime, NodeContext } from "../context.ts";
import type { Dispatcher } from "../dispatcher.ts";
import { attendNodeJob } from "../jobs/index.ts";
import { Loop } from "../loop.ts";
import type { Troubles } from "../troubles.ts";
import { amendNode } from "./amend.ts";
import { callHandlers } from "./calls.ts";
import { cleanUp, notePulled } from "./clean-up.ts";
import { KeptImages } from "./kept-images.ts";
import { joinOverlay } from "./overlay.ts";
import { isOwnAddress } from "./own-address.ts";
import { StrayRemover, survey } from "./survey.ts";

const PING_EVERY_MS = 2000;
const SURVEY_EVERY_MS = 15_000;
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
  troubles: Troubles;
  addressPool: string;
}

export const isLocalSocket = (endpoint: string): boolean => endpoint.startsWith("unix://");

/** Every host has a socket of the same name, so there the engine must be the very one. */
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

/** One worker's tie to one node. It serves the node's queue for as long as it reaches the engine. */
export class NodeLink {
  node: Node;
  readonly #settings: LinkSettings;
  readonly #context: NodeContext & { engine: EngineTools };
  readonly #strays: StrayRemover;
  readonly #loops: Record<"ping" | "survey" | "upkeep" | "cleanUp" | "guard", Loop>;
  #reachedAt = -Infinity;
  #retryAt = 0;
  #session: { consumer: Consumer; events: AbortController } | undefined;
  #surveyedEpoch: string | undefined;
  #closed = false;

  constructor(node: Node, settings: LinkSettings) {
    const { store, addressPool, troubles } = settings;
    const credentials =
      node.credentials && (JSON.parse(store.vault.unseal(node.credentials).toString()) as EngineCredentials);
    const engine = openEngine(node.endpoint, credentials || undefined);
    this.node = node;
    this.#settings = settings;
    const report = (error: unknown): void => troubles.report(error, { node: node.name });
    const images = new KeptImages(store, engine, node.id);
    const pulls = new Pulls(engine, (image, { wasMissing }) => {
      if (wasMissing) notePulled(store, node.id, image).catch(report);
      images.keep(image).then(() => this.#loops.guard.soon(GUARD_AFTER_MS), report);
    });
    this.#context = { store, engine, addressPool, pulls, images, prober: networkProber() };
    this.#strays = new StrayRemover(this.#context);
    this.#loops = {
      ping: new Loop(PING_EVERY_MS, () => this.#ping(), report),
      survey: new Loop(SURVEY_EVERY_MS, () => this.#survey(), report),
      upkeep: new Loop(FACTS_EVERY_MS, () => this.#upkeep(), report),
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
    if (node.surveyed !== generation || this.#surveyedEpoch !== epoch) this.#loops.survey.soon();
    if (wantsOverlay && !node.overlay && !node.overlayProblem) this.#loops.upkeep.soon();
  }

  /** Takes no further job. The engine stays open for those under way until `close`. */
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
    if (this.#closed) return events.abort();
    const session = {
      events,
      consumer: this.#settings.dispatcher.consume(nodeQueue(id), STEPS_AT_ONCE, (job) => this.#attend(job)),
    };
    this.#session = session;
    store.relay.serve(id, callHandlers(store, engine), events.signal);
    const lose = (): void => void (this.#session === session && this.#endSession());
    void ended.then(lose, lose);
    this.#loops.survey.soon();
    this.#loops.upkeep.soon();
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
      this.#settings.dispatcher.enqueue([taskJob({ node: this.node.id, service, id })]);
  }

  /** Guarantee 7: containers' labels may be all that shows a restarted Redis to have been rewound, so they are read first. */
  #attend(job: Job): Promise<DueTime> {
    const { store } = this.#context;
    if (this.#surveyedEpoch === store.connection.epoch) return attendNodeJob(this.#context, job);
    this.#loops.survey.soon();
    return Promise.resolve(store.now() + 100);
  }

  async #survey(): Promise<void> {
    if (!this.#session) return;
    const { epoch } = this.#context.store.connection;
    const { suspects, strays } = await survey(this.#context, this.node);
    if (this.#surveyedEpoch === undefined) this.#loops.cleanUp.soon(FIRST_CLEAN_UP_MS);
    this.#surveyedEpoch = epoch;
    this.#settings.dispatcher.enqueue(suspects);
    if (strays.length > 0) this.#loops.survey.soon(1000);
    await this.#strays.remove(strays);
  }

  async #cleanUp(): Promise<void> {
    if (!this.#session || this.#surveyedEpoch !== this.#context.store.connection.epoch) return;
    await this.#context.images.keepAll().finally(() => cleanUp(this.#context, this.node.id));
  }

  async #upkeep(): Promise<void> {
    if (!this.#session) return;
    const { store, engine } = this.#context;
    const overlay = await joinOverlay(this.#context, this.node);
    const facts = await engine.facts();
    if (!overlay && isSame([this.node.engine, this.node.host], [facts, hostOf(this.node)])) return;
    await amendNode(store, this.node.id, (node) => {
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
