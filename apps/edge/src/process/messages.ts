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
  /** The reply to a `lend` with no socket. It carries the new socket if the child could bind one. */
  | { kind: "bound"; id: string }
  | { kind: "release"; id: string }
  | { kind: "serving" }
  | { kind: "table"; changed: ServiceRoutes[]; services: string[] };

export type ToChild =
  /** `isAlone` is set unless a child that this one replaces is still serving. */
  | { kind: "begin"; inherited: ServiceRoutes[] | undefined; isAlone?: boolean }
  /** With no socket, it is this child's turn to bind one. */
  | { kind: "lend"; id: string }
  /** New children are serving, so this one should finish its connections and exit. */
  | { kind: "retire" };

/** The raw handle of a listening socket. Unlike a `net.Server`, it accepts no connections by itself. */
export interface SocketHandle {
  close(): void;
}
