// Stands in for the engine package's `openEngine` in the benchmark's workers. The engines live in the parent process.
import type { ContainerEvent, Engine, EngineTools } from "@baton/engine";
import type { RolloutCalls } from "./engine.ts";

export interface Call {
  id: number;
  endpoint: string;
  method: keyof RolloutCalls;
  args: unknown[];
}

export type News = { id: number; result?: unknown } | { endpoint: string; event: ContainerEvent };

const waiting = new Map<number, (result: unknown) => void>();
const watchers = new Map<string, (event: ContainerEvent) => void>();
let calls = 0;

process.on("message", (news: News) => {
  if ("event" in news) return watchers.get(news.endpoint)?.(news.event);
  waiting.get(news.id)?.(news.result);
  waiting.delete(news.id);
});

export function openEngine(endpoint: string): Engine {
  const local: Partial<Engine & EngineTools> = {
    measureDisk: () => Promise.resolve(undefined),
    close: () => watchers.delete(endpoint),
    watchContainers(label, onEvent, signal) {
      if (label === "baton.task") watchers.set(endpoint, onEvent);
      return Promise.resolve({ ended: new Promise((resolve) => signal.addEventListener("abort", () => resolve())) });
    },
  };
  const remote =
    (method: Call["method"]) =>
    (...args: unknown[]): Promise<unknown> =>
      new Promise((resolve) => {
        waiting.set(++calls, resolve);
        process.send!({ id: calls, endpoint, method, args } satisfies Call);
      });
  return new Proxy(local as Engine & EngineTools, {
    get: (own, method: Call["method"]) => own[method] ?? remote(method),
  });
}
