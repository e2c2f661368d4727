import type { SocketHandle } from "./messages.ts";

export interface Borrower {
  lend(id: string, handle: SocketHandle | undefined): void;
}

interface Kept {
  handle?: SocketHandle | undefined;
  /** Those that use it, once for each loan. */
  holders: Borrower[];
  /** The first is binding it. */
  waiting: Borrower[];
}

/** Holds the listening sockets, so that connections wait in the kernel while no child is there to accept them. */
export class SocketKeeper {
  readonly #sockets = new Map<string, Kept>();

  borrow(id: string, borrower: Borrower): void {
    const kept = this.#sockets.get(id) ?? { holders: [], waiting: [] };
    this.#sockets.set(id, kept);
    kept.waiting.push(borrower);
    if (kept.waiting.length === 1) this.#serve(id, kept);
  }

  bound(id: string, handle: SocketHandle | undefined): void {
    const kept = this.#sockets.get(id);
    const binder = kept?.waiting.shift();
    if (!kept || !binder) return handle?.close();
    kept.handle = handle;
    if (handle) kept.holders.push(binder);
    this.#serve(id, kept);
  }

  release(id: string, borrower: Borrower): void {
    const kept = this.#sockets.get(id);
    if (!kept?.holders.includes(borrower)) return;
    kept.holders.splice(kept.holders.indexOf(borrower), 1);
    this.#serve(id, kept);
  }

  /** For a child that has died. Its sockets stay open until `releaseAll`. */
  stopWaitingFor(borrower: Borrower): void {
    for (const [id, kept] of this.#sockets) {
      const wasBinding = kept.waiting[0] === borrower;
      kept.waiting = kept.waiting.filter((waiter) => waiter !== borrower);
      if (wasBinding) this.#serve(id, kept);
    }
  }

  releaseAll(borrower: Borrower): void {
    for (const [id, kept] of this.#sockets) while (kept.holders.includes(borrower)) this.release(id, borrower);
  }

  #serve(id: string, kept: Kept): void {
    for (const borrower of kept.handle ? kept.waiting.splice(0) : []) {
      kept.holders.push(borrower);
      borrower.lend(id, kept.handle);
    }
    kept.waiting[0]?.lend(id, undefined);
    if (kept.holders.length > 0 || kept.waiting.length > 0) return;
    kept.handle?.close();
    this.#sockets.delete(id);
  }
}
