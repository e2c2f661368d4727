import type { ServiceRoutes } from "@baton/core";

/** Tells a process that it is one of the edge's children. Not a setting. */
export const childFlag = "BATON_INTERNAL_EDGE_CHILD";

/**
 * `id` names a listening socket. Where one is passed, it travels with the message.
 * After an upgrade newer children talk to an older parent, so they must go on working with these messages.
 */
export type ToParent =
  | { kind: "hello" }
  | { kind: "borrow"; id: string }
  /** The outcome of a `lend` that came with no socket. */
  | { kind: "bound"; id: string }
  | { kind: "release"; id: string }
  | { kind: "serving" }
  | { kind: "table"; changed: ServiceRoutes[]; services: string[] };

export type ToChild =
  | { kind: "begin"; inherited: ServiceRoutes[] | undefined }
  /** With no socket, it is this child's turn to bind one. */
  | { kind: "lend"; id: string }
  /** Others have taken over. */
  | { kind: "retire" };

/** A listening socket as the kernel knows it. Unlike a `net.Server`, holding one accepts no connection. */
export interface SocketHandle {
  close(): void;
}
