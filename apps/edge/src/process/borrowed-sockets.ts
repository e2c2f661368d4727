import type { SendHandle } from "node:child_process";
import { once } from "node:events";
import type { Server } from "node:net";
import { BACKLOG, type Binding, bindingId, ownSockets, type SocketSource } from "../listeners.ts";
import type { SocketHandle, ToParent } from "./messages.ts";

export function tellParent(message: ToParent, handle?: SocketHandle): Promise<unknown> {
  return new Promise((sent) =>
    process.connected ? process.send?.(message, handle as SendHandle, {}, sent) : sent(undefined),
  );
}

/** Listens on the parent's sockets. One that the parent lacks is bound here and given to it. */
export class BorrowedSockets implements SocketSource {
  readonly #waiting = new Map<string, ((handle: SocketHandle | undefined) => void)[]>();

  async listen(server: Server, binding: Binding): Promise<void> {
    const id = bindingId(binding);
    const handle = await new Promise<SocketHandle | undefined>((resolve) => {
      this.#waiting.set(id, [...(this.#waiting.get(id) ?? []), resolve]);
      void tellParent({ kind: "borrow", id });
    });
    if (handle) return void (await once(server.listen(handle, BACKLOG), "listening"));
    try {
      await ownSockets.listen(server, binding);
    } finally {
      // Send only the handle. If it got the server, the parent would accept connections too.
      await tellParent({ kind: "bound", id }, (Reflect.get(server, "_handle") as SocketHandle | null) ?? undefined);
    }
  }

  release(binding: Binding): void {
    void tellParent({ kind: "release", id: bindingId(binding) });
  }

  onLent(id: string, handle: SocketHandle | undefined): void {
    this.#waiting.get(id)?.shift()?.(handle);
  }
}
