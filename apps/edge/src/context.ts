import type { HoldQueue } from "./balancing/hold-queue.ts";
import type { Clock } from "./clock.ts";
import type { AccessLog } from "./http/access-log.ts";
import type { Transport } from "./http/message.ts";
import type { Parsers } from "./http1/parser.ts";
import type { EdgeSettings, Log } from "./settings.ts";

/** A client's connection, of any protocol. */
export interface Session {
  /** Closes it once no request would be lost. An idle connection gets `idleMs` to send one last request. */
  shutDown(idleMs: number): void;
  destroy(): void;
}

/** What all parts of one proxy share. */
export interface Context {
  settings: EdgeSettings;
  log: Log;
  clock: Clock;
  holdQueue: HoldQueue;
  accessLog: AccessLog | undefined;
  parsers: Parsers;
  transports: Record<"http" | "h2c", Transport>;
}
