import { canShowPanel, clearPanel, print, showPanel } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";

const REDRAW_MS = 100;
/** In a log, a figure that keeps changing is printed this often. */
const LOG_EVERY_MS = 5000;

/** What each of several builds or shipments is doing: a panel on a terminal, and lines anywhere else. */
export class Progress {
  readonly #states = new Map<string, string>();
  #shownAt = performance.now();

  /** A new step, which a log prints too. */
  step(name: string, text: string): void {
    this.#states.set(name, text);
    this.#shownAt = performance.now();
    if (canShowPanel()) this.#draw();
    else print(oneLine(`${name}: ${text}`));
  }

  /** A new figure within a step. */
  figure(name: string, text: string): void {
    if (performance.now() - this.#shownAt >= (canShowPanel() ? REDRAW_MS : LOG_EVERY_MS)) this.step(name, text);
  }

  end(name: string, result?: string): void {
    this.#states.delete(name);
    if (result) print(result);
    if (canShowPanel() && this.#states.size > 0) this.#draw();
    else clearPanel();
  }

  #draw(): void {
    showPanel([...this.#states].map(([name, text]) => ({ text: `${name}: ${text}` })));
  }
}
