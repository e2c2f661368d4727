import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { sealed } from "./scope.ts";

export { sleep };

type Absent = undefined | null | false;

/** Polls until `look` gives something. An error from it counts as "not yet". */
export async function until<T>(
  what: string,
  look: () => T | Absent | Promise<T | Absent>,
  limitMs = 180_000,
): Promise<T> {
  let cause: unknown;
  let pauseMs = 50;
  for (const began = Date.now(); Date.now() < began + limitMs; await sleep(pauseMs)) {
    try {
      const looking = look();
      // A look that asks another process takes CPU from what it waits for, so those get rarer.
      if (looking instanceof Promise) pauseMs = Math.min(Math.max(50, (Date.now() - began) / 10), 400);
      const found = await looking;
      if (found) return found;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`Waited ${limitMs / 1000} s for ${what}`, { cause });
}

/** Below the range that outgoing connections take their ports from. */
let nextPort = sealed ? 20_000 : 10_000 + Math.floor(Math.random() * 200) * 100;

export async function freePort(): Promise<number> {
  for (;;) {
    const server = createServer().listen(nextPort++);
    try {
      await once(server, "listening");
    } catch {
      continue;
    }
    const { port } = server.address() as AddressInfo;
    await once(server.close(), "close");
    return port;
  }
}
