import { expect, test } from "vitest";
import type { EdgeStore } from "../edge.ts";
import type { Store } from "../store.ts";

/** An empty Redis, real or simulated, and the time that passes for it. */
export interface Subject {
  open: () => Store;
  openEdge: () => EdgeStore;
  wait: (ms: number) => Promise<void>;
  /** As by `kill -9`. It keeps its data. */
  kill: () => Promise<void>;
  start: () => Promise<void>;
  flush: () => Promise<void>;
  /** Returns how to put this moment's data back while it is down. */
  save: () => () => void;
}

export type WithSubject = (body: (subject: Subject) => Promise<void>) => Promise<void>;

export interface Scene extends Subject {
  store: Store;
  connect: () => Promise<Store>;
  eventually: <Value>(look: () => Value | Promise<Value>) => Promise<Value>;
}

export type Case = (name: string, body: (scene: Scene) => Promise<void>) => void;

async function sceneOf(subject: Subject): Promise<Scene> {
  async function eventually<Value>(look: () => Value | Promise<Value>) {
    for (let tries = 0; tries < 1500; tries++) {
      try {
        return await look();
      } catch {
        await subject.wait(20);
      }
    }
    return look();
  }
  async function connect() {
    const store = subject.open();
    await eventually(() => store.presence.workerCount());
    return store;
  }
  return { ...subject, eventually, connect, store: await connect() };
}

export const casesOn =
  (withSubject: WithSubject): Case =>
  (name, body) =>
    test(`${name}`, { timeout: 120_000 }, () =>
      expect(withSubject(async (subject) => body(await sceneOf(subject)))).resolves.toBeUndefined(),
    );
