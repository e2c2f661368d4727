import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Node } from "@baton/core";
import { channels, cluster, HEARTBEAT_MS, nodes } from "@baton/store";
import type { Logger } from "pino";
import { Loop } from "../loop.ts";
import { type LinkSettings, NodeLink } from "./link.ts";
import { giveAddressIfNeeded } from "./local-node.ts";
import { ClusterFile } from "../recovery/cluster-file.ts";
import { NodeStates } from "./states.ts";

const REGISTER_RETRY_MS = 2000;

export interface FleetSettings extends LinkSettings {
  log: Logger;
  dataDir: string;
  /** Unset with `--no-local-node`. */
  registerLocalNode?: () => Promise<Node>;
}

/** This worker's heartbeat, and its links to all the nodes. */
export class Fleet {
  readonly #id = `${hostname()}/${randomUUID()}`;
  readonly #settings: FleetSettings;
  readonly #links = new Map<string, NodeLink>();
  readonly #clusterFile: ClusterFile;
  readonly #states: NodeStates;
  readonly #heartbeat: Loop;
  #generation: string | undefined;
  #registration: Loop | undefined;

  constructor(settings: FleetSettings) {
    const { store, errors, log, dataDir } = settings;
    this.#settings = settings;
    this.#clusterFile = new ClusterFile(store, dataDir);
    this.#states = new NodeStates(store, log);
    this.#heartbeat = new Loop(
      HEARTBEAT_MS,
      () => this.#beat(),
      (error) => errors.report(error),
    );
    store.connection.onReady(() => this.#heartbeat.soon());
    store.connection.subscribe(channels.changed, (name) => name === nodes.name && this.#heartbeat.soon());
  }

  /** Takes no further item. `close` follows once those under way have ended. */
  async retire(): Promise<void> {
    await Promise.all([this.#heartbeat.stop(), this.#registration?.stop()]);
    for (const link of this.#links.values()) link.retire();
    await this.#settings.store.presence.leave(this.#id).catch(() => {});
  }

  close(): void {
    for (const link of this.#links.values()) link.close();
  }

  async #beat(): Promise<void> {
    const { store, errors } = this.#settings;
    const [all, [network]] = await Promise.all([store.documents.list(nodes), store.documents.list(cluster)]);
    const { generation } = store.connection;
    if (generation !== this.#generation) return this.#enter(generation);

    this.#link(all, network !== undefined);
    const reached = [...this.#links].filter(([, link]) => link.isReached).map(([id]) => id);
    const lastSeen = await store.presence.heartbeat(this.#id, reached);
    await this.#states.update(all, lastSeen, store.now());
    await giveAddressIfNeeded(store, all);
    await this.#clusterFile.keep(generation, all, network).catch((error: unknown) => errors.report(error));
  }

  /** At start-up, and after the store lost writes. The heartbeat waits for this, since it makes the API accept deploys. */
  async #enter(generation: string): Promise<void> {
    const { registerLocalNode, errors, log } = this.#settings;
    await this.#clusterFile.restoreNodes();
    if (this.#generation !== undefined) {
      log.error("Redis has lost writes. Containers and routes stay as they are; deploy each stack again to resume.");
    }
    await this.#registration?.stop();
    await new Promise<void>((tried) => {
      if (!registerLocalNode) return tried();
      const register = async (): Promise<void> => {
        const { name } = await registerLocalNode().finally(tried);
        log.info({ node: name }, `This host's engine is the node ${name}.`);
        void registration.stop();
      };
      const registration = new Loop(REGISTER_RETRY_MS, register, (error) => errors.report(error));
      this.#registration = registration;
    });
    this.#generation = generation;
    this.#heartbeat.soon();
  }

  #link(all: Node[], wantsOverlay: boolean): void {
    const current = new Map(all.map((node) => [node.id, node]));
    for (const [id, link] of this.#links) {
      const node = current.get(id);
      if (node?.endpoint === link.node.endpoint && node.credentials === link.node.credentials) continue;
      link.close();
      this.#links.delete(id);
    }
    for (const node of all) {
      try {
        if (!this.#links.has(node.id)) this.#links.set(node.id, new NodeLink(node, this.#settings));
        this.#links.get(node.id)!.follow(node, { wantsOverlay });
      } catch (error) {
        this.#settings.errors.report(error, { node: node.name });
      }
    }
  }
}
