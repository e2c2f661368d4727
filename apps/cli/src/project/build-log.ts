const LINES_SHOWN = 40;

/** Follows the output of BuildKit (`#5 [2/3] RUN make`) and of the legacy builder (`Step 2/3 : RUN make`). */
export class BuildLog {
  readonly tail: string[] = [];
  readonly #steps = new Map<string, string>();
  /** The step that has failed, or in the legacy builder the last one to start. */
  suspect: string | undefined;

  /** Returns the step, if the line begins one. */
  add(line: string): string | undefined {
    if (this.tail.push(line.slice(0, 1000)) > LINES_SHOWN) this.tail.shift();
    if (/^Step \d+\/\d+ : /.test(line)) return (this.suspect = line);
    const [, id = "", rest = ""] = /^#(\d+) (.*)/.exec(line) ?? [];
    if (rest.startsWith("ERROR")) this.suspect ??= this.#steps.get(id);
    if (!rest.startsWith("[") || this.#steps.has(id)) return undefined;
    this.#steps.set(id, rest);
    return rest.startsWith("[internal]") ? undefined : rest;
  }
}
