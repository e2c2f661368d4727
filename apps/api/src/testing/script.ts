import {
  type Change,
  type Decision,
  type Node,
  type Release,
  type Service,
  ServiceSpec,
  type ServiceStatus,
  type StackEvent,
  type Task,
} from "@baton/core";
import * as stored from "@baton/store";
import { keys } from "../../../../packages/store/src/keys.ts";
import { expect, vi } from "vitest";

export const hidden = "hunter2-must-stay-hidden";

export const webSpec = {
  template: { image: "app:1", environment: { PASSWORD: hidden }, command: ["serve", `--key=${hidden}`] },
  ingress: { ports: [{ published: 8080, target: 80 }] },
};

const spec = ServiceSpec.parse(webSpec);

const engineFacts = {
  id: "engine",
  hostname: "host",
  version: "27.0.1",
  apiVersion: "1.46",
  os: "linux",
  arch: "x86_64",
  nanoCpus: 2e9,
  memoryBytes: 2 ** 30,
  labels: {},
  routableContainers: true,
  swarm: "none",
} as const;

/** Writes what a worker would, step by step, for the stack `shop` and its service `web`. */
export class Script {
  readonly #store: stored.Store;

  constructor(store: stored.Store) {
    this.#store = store;
  }

  put<Document>(collection: stored.Collection<Document>, id: string, document: Document | undefined) {
    return this.#store.documents.transact((transaction) =>
      document === undefined ? transaction.delete(collection, id) : transaction.put(collection, id, document),
    );
  }

  heartbeat() {
    return this.#store.presence.heartbeat("host/worker", []);
  }

  /** A worker or an edge whose lease does not run out, or with `isAlive` false, one whose lease has. */
  async lease(role: "workers" | "edgeLeases", isAlive = true) {
    if (role === "workers") await this.heartbeat();
    await this.#store.connection.call(async (redis) => {
      const [entry = "edge"] = role === "workers" ? await redis.zrange(keys.workers, "0", "0") : [];
      await redis.zadd(keys[role], isAlive ? "+inf" : 0, entry);
    });
  }

  pending(stack = "shop") {
    return this.#store.documents.list(stored.changesOf(stack));
  }

  /** Waits for a change to arrive, and decides it. */
  async decide(decision: Decision, stack = "shop"): Promise<Change> {
    const change = await vi.waitFor(
      async () => {
        const [first] = await this.pending(stack);
        expect(first).toBeDefined();
        return first!;
      },
      { timeout: 20_000, interval: 10 },
    );
    const { id, createdAt, request } = change;
    const replicas = request.kind === "scale" ? request.replicas : undefined;
    await this.#store.documents.transact((transaction) => {
      transaction.delete(stored.changesOf(stack), id);
      transaction.putNote(stored.decisionOf(stack, id), {
        id,
        stack,
        kind: request.kind,
        createdAt,
        decision,
        replicas,
      });
    });
    return change;
  }

  accept(release = 1) {
    return this.decide({ outcome: "accepted", release, warnings: [] });
  }

  async release(fields: Partial<Release> = {}) {
    const release: Release = {
      stack: "shop",
      number: 1,
      cause: "deploy",
      services: { web: spec },
      replicas: { web: 1 },
      members: ["web"],
      prune: [],
      state: "succeeded",
      notes: [],
      createdAt: this.#store.now(),
      ...fields,
    };
    await this.put(stored.releasesOf(release.stack), `${release.number}`, release);
    const { generation } = this.#store.connection;
    const stack = { name: release.stack, generation, release: release.number, credentials: { registry: hidden } };
    await this.put(stored.stacks, release.stack, stack);
  }

  /** At rest, unless `status.settled` is false. An edge serves its port. */
  async service(status: Partial<ServiceStatus> = {}, fields: Partial<Service> = {}, release = 1) {
    const { wanted = 1, settled = true } = status;
    const service: Service = {
      name: "shop_web",
      stack: "shop",
      generation: this.#store.connection.generation,
      target: {
        serial: 1,
        kind: "update",
        release,
        spec,
        revision: "r",
        replicas: wanted,
        config: spec.update,
        hasPeers: false,
      },
      rollout: {
        serial: 1,
        state: settled ? "complete" : "rolling",
        startedAt: 0,
        failedSlots: [],
        progress: { mark: 0, at: 0 },
      },
      resumedIn: this.#store.connection.generation,
      slots: {},
      status: {
        serial: 1,
        wanted,
        ready: wanted,
        completed: 0,
        started: wanted,
        upToDate: wanted,
        settled,
        reasons: [],
        ...status,
      },
      ...fields,
    };
    await this.lease("edgeLeases");
    return this.put(stored.services, service.name, service);
  }

  task(fields: Partial<Task> = {}) {
    const task: Task = {
      id: "t1",
      stack: "shop",
      service: "shop_web",
      slot: "1",
      node: "id-n1",
      release: 1,
      revision: "r",
      template: spec.template,
      job: false,
      wiring: { movesNames: false },
      ingress: spec.ingress,
      monitorMs: 0,
      createdAt: this.#store.now(),
      desired: "running",
      state: "ready",
      ...fields,
    };
    if (task.state !== "removed") return this.put(stored.tasksOf(task.service), task.id, task);
    return this.#store.documents.transact((transaction) => {
      transaction.delete(stored.tasksOf(task.service), task.id);
      stored.archiveTask(transaction, task);
    });
  }

  node(name = "n1", fields: Partial<Node> = {}) {
    return this.put(stored.nodes, `id-${name}`, {
      id: `id-${name}`,
      name,
      endpoint: "unix:///run/docker.sock",
      state: "ready",
      role: "manager",
      availability: "active",
      labels: {},
      engine: engineFacts,
      orphans: [],
      credentials: hidden,
      ...fields,
    });
  }

  /** How many tasks the service has on n1. */
  claim(tasks: number) {
    const claim = { tasks, nanoCpus: 0, memoryBytes: 0, hostPorts: [], addresses: [] };
    return this.put(stored.claims, "shop_web", { service: "shop_web", nodes: tasks ? { "id-n1": claim } : {} });
  }

  event(message: string, fields: Partial<StackEvent> = {}, stack = "shop") {
    return this.#store.documents.transact((transaction) =>
      transaction.append(stored.eventsOf(stack), { at: this.#store.now(), kind: "release", message, ...fields }),
    );
  }

  /** A node, and a stack at rest on it. */
  async deployed() {
    await this.node();
    await this.release();
    await this.service();
    await this.task();
    await this.claim(1);
  }
}
