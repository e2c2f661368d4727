export type Path = readonly (string | number)[];

/** Where a value was written, and where the values inside it were. */
export interface Place {
  file: string;
  line: number;
  children?: Map<string | number, Place>;
}

const shownProblems = 20;
/** With this many errors, looking for more is not worth its time. */
const mostProblems = 100;

/** Keeps text from a file on one line and away from the terminal's controls, and shows what would be invisible. */
export const printable = (text: string): string =>
  text.replace(
    /[\p{Cc}\p{Bidi_Control}\u00a0\u200b\ufeff]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

const shorten = (text: string): string => (text.length > 120 ? `${text.slice(0, 117)}...` : text);

export const quote = (text: string): string => `"${shorten(text)}"`;

/** What is wrong with the input, one problem a line. */
export class ComposeError extends Error {
  constructor(...problems: string[]) {
    const more = problems.length - shownProblems;
    super(
      [...problems.slice(0, shownProblems).map(printable), ...(more > 0 ? [`and at least ${more} more`] : [])].join(
        "\n",
      ),
    );
  }
}

export function describe({ file, line }: Place, path: Path, message: string): string {
  const key = path.map((step, i) => (typeof step === "number" ? `[${step}]` : `${i ? "." : ""}${shorten(step)}`));
  return `${file}:${line}: ${key.length > 0 ? `${key.join("")}: ` : ""}${message}`;
}

/** The place that comes closest to `path`. Of several files, the last one that has it counts. */
function locate(roots: Place[], path: Path): Place {
  let places = roots;
  for (const step of path) {
    // Merging renumbers a list's entries.
    if (typeof step === "number" && places.length > 1) break;
    const deeper = places.flatMap((place) => place.children?.get(step) ?? []);
    if (deeper.length === 0) break;
    places = deeper;
  }
  return places.at(-1) ?? { file: "compose", line: 1 };
}

interface Findings {
  errors: Set<string>;
  warnings: Set<string>;
}

/** Collects errors and warnings about one key and those below it, each with its file and line. */
export class Report {
  readonly #roots: Place[];
  readonly #path: Path;
  readonly #findings: Findings;

  constructor(roots: Place[] = [], path: Path = [], findings: Findings = { errors: new Set(), warnings: new Set() }) {
    this.#roots = roots;
    this.#path = path;
    this.#findings = findings;
  }

  get warnings(): string[] {
    return [...this.#findings.warnings].map(printable);
  }

  at(...steps: Path): Report {
    return new Report(this.#roots, [...this.#path, ...steps], this.#findings);
  }

  /** A report on other files that adds to the same findings. */
  on(...roots: Place[]): Report {
    return new Report(roots, [], this.#findings);
  }

  error(message: string): void {
    this.#findings.errors.add(this.#describe(message));
    if (this.#findings.errors.size >= mostProblems) this.stopOnErrors();
  }

  warn(message: string): void {
    this.#findings.warnings.add(this.#describe(message));
  }

  /** For an error after which nothing more can be read. */
  fail(message: string): never {
    throw new ComposeError(...this.#findings.errors, this.#describe(message));
  }

  stopOnErrors(): void {
    if (this.#findings.errors.size > 0) throw new ComposeError(...this.#findings.errors);
  }

  #describe(message: string): string {
    return this.#roots.length === 0 ? message : describe(locate(this.#roots, this.#path), this.#path, message);
  }
}
