import { EngineError } from "@baton/engine";
import { StoreUnavailableError } from "@baton/store";
import type { Logger } from "pino";

const REPEAT_AFTER_MS = 60_000;

/** Logs the errors of work that is retried, each message once a minute at most. */
export class ErrorLog {
  readonly #log: Logger;
  readonly #recent = new Set<string>();

  constructor(log: Logger) {
    this.#log = log;
  }

  report(error: unknown, about: Record<string, unknown> = {}): void {
    // The store reports its own outages.
    if (error instanceof StoreUnavailableError) return;
    const message = error instanceof Error ? error.message : String(error);
    if (this.#recent.has(message)) return;
    this.#recent.add(message);
    setTimeout(() => this.#recent.delete(message), REPEAT_AFTER_MS).unref();
    if (error instanceof EngineError) this.#log.warn(about, message);
    else this.#log.error({ ...about, err: error }, message);
  }
}
