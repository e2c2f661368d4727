import type { SocketHandle } from "./messages.ts";

export interface Borrower {
  lend(id: string, handle: SocketHandle | undefined): void;
}

interface SharedSocket {
  handle?: SocketHandle | undefined;
  /** A borrower appears once for each time that it was lent the socket. */
  borrowers: Borrower[];
  /** Until there is a handle, the first of these is binding the socket. */
  waiting: Borrower[];
}

/** Keeps the listening sockets open, so that connections queue in the kernel while no child can accept them. */
export class SocketRegistry {
  readonly #sockets = new Map<string, SharedSocket>();

  borrow(id: string, borrower: Borrower): void {
    const socket = this.#sockets.get(id) ?? { borrowers: [], waiting: [] };
    this.#sockets.set(id, socket);
    socket.waiting.push(borrower);
    if (socket.waiting.length === 1) this.#serve(id, socket);
  }

  bound(id: string, handle: SocketHandle | undefined): void {
    const socket = this.#sockets.get(id);
    const binder = socket?.waiting.shift();
    if (!socket || !binder) return handle?.close();
    socket.handle = handle;
    if (handle) socket.borrowers.push(binder);
    this.#serve(id, socket);
  }

  release(id: string, borrower: Borrower): void {
    const socket = this.#sockets.get(id);
    if (!socket?.borrowers.includes(borrower)) return;
    socket.borrowers.splice(socket.borrowers.indexOf(borrower), 1);
    this.#serve(id, socket);
  }

  /** For a child that has died. Its sockets stay open until `releaseAll`. */
  stopWaitingFor(borrower: Borrower): void {
    for (const [id, socket] of this.#sockets) {
      const wasBinding = socket.waiting[0] === borrower;
      socket.waiting = socket.waiting.filter((waiter) => waiter !== borrower);
      if (wasBinding) this.#serve(id, socket);
    }
  }

  releaseAll(borrower: Borrower): void {
    for (const [id, socket] of this.#sockets) while (socket.borrowers.includes(borrower)) this.release(id, borrower);
  }

  #serve(id: string, socket: SharedSocket): void {
    for (const borrower of socket.handle ? socket.waiting.splice(0) : []) {
      socket.borrowers.push(borrower);
      borrower.lend(id, socket.handle);
    }
    socket.waiting[0]?.lend(id, undefined);
    if (socket.borrowers.length > 0 || socket.waiting.length > 0) return;
    socket.handle?.close();
    this.#sockets.delete(id);
  }
}
