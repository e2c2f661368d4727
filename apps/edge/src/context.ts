import type { WaitingRoom } from "./balancing/waiting-room.ts";
import type { Clock } from "./clock.ts";
import type { AccessLog } from "./http/access-log.ts";
import type { Transport } from "./http/message.ts";
import type { EdgeSettings, Log } from "./settings.ts";

/** A client's connection, of any protocol. */
export interface Session {
  /** Ends it at the next point where nothing is lost. One between requests gets `idleMs` to send a last one. */
  windDown(idleMs: number): void;
  destroy(): void;
}

/** What all parts of one proxy share. */
export interface Context {
  settings: EdgeSettings;
  clock: Clock;
  log: Log;
  waitingRoom: WaitingRoom;
  accessLog: AccessLog | undefined;
  transports: Record<"http" | "h2c", Transport>;
}
