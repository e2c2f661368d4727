import { type Client, LogCursor, type LogEntry, plainText } from "@baton/api/client";

export const KEPT_LINES = 1000;

/** Its text is what the page shows, without a terminal's codes. */
export type Line = LogEntry & { number: number };

export interface Lines {
  lines: Line[];
  /** There are earlier lines than these. */
  isCut: boolean;
}

/** The last lines of one service. Each update goes on from the one before, however long ago that was. */
export class LogWindow {
  shown: Lines = { lines: [], isCut: false };
  readonly #service: string;
  readonly #cursor = new LogCursor();
  #kept: Line[] = [];
  #count = 0;
  #updating: Promise<Lines> | undefined;

  constructor(service: string) {
    this.#service = service;
  }

  update(client: Pick<Client, "logs">): Promise<Lines> {
    return (this.#updating ??= this.#read(client).finally(() => (this.#updating = undefined)));
  }

  async #read(client: Pick<Client, "logs">): Promise<Lines> {
    const awayNodes: Line[] = [];
    // A task that has more new lines than this fills the window alone, so the window never has a hole.
    const query = { service: this.#service, tail: KEPT_LINES };
    for await (const entries of this.#cursor.read(query, (narrowed) => client.logs(narrowed))) {
      const lines = entries.map((entry) => ({ ...entry, text: plainText(entry.text), number: this.#count++ }));
      // A node's lines are read once it is back, so its gap is shown only until then.
      awayNodes.push(...lines.filter(({ service }) => service === undefined));
      this.#kept = [...this.#kept, ...lines.filter(({ service }) => service !== undefined)]
        .toSorted((a, b) => Number(a.at > b.at) - Number(a.at < b.at))
        .slice(-KEPT_LINES);
    }
    const lines = [...this.#kept, ...awayNodes];
    // The same object spares the page a redraw.
    if (lines.length !== this.shown.lines.length || lines.some((line, index) => line !== this.shown.lines[index]))
      this.shown = { lines, isCut: this.#kept.length === KEPT_LINES };
    return this.shown;
  }
}
