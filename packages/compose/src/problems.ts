export type Path = readonly (string | number)[];

/** Where a value was written, and where the values inside it were. */
export interface SourceLocation {
  file: string;
  line: number;
  children?: Map<string | number, SourceLocation>;
}

const maxShownErrors = 20;
/** Loading stops at this many errors. */
const maxErrors = 100;

/** Escapes control and invisible characters, so that text from a file is safe to print on one line. */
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
    const more = problems.length - maxShownErrors;
    super(
      [...problems.slice(0, maxShownErrors).map(printable), ...(more > 0 ? [`and at least ${more} more`] : [])].join(
        "\n",
      ),
    );
  }
}

export function describe({ file, line }: SourceLocation, path: Path, message: string): string {
  const key = path.map((step, i) => (typeof step === "number" ? `[${step}]` : `${i ? "." : ""}${shorten(step)}`));
  return `${file}:${line}: ${key.length > 0 ? `${key.join("")}: ` : ""}${message}`;
}

/** The location that comes closest to `path`. Of several files, the last one that has it counts. */
function locate(roots: SourceLocation[], path: Path): SourceLocation {
  let locations = roots;
  for (const step of path) {
    // Merging renumbers a list's entries.
    if (typeof step === "number" && locations.length > 1) break;
    const deeper = locations.flatMap((location) => location.children?.get(step) ?? []);
    if (deeper.length === 0) break;
    locations = deeper;
  }
  return locations.at(-1) ?? { file: "compose", line: 1 };
}

interface Diagnostics {
  errors: Set<string>;
  warnings: Set<string>;
}

/** Collects errors and warnings about one key and those below it, each with its file and line. */
export class Report {
  readonly #roots: SourceLocation[];
  readonly #path: Path;
  readonly #diagnostics: Diagnostics;

  constructor(
    roots: SourceLocation[] = [],
    path: Path = [],
    diagnostics: Diagnostics = { errors: new Set(), warnings: new Set() },
  ) {
    this.#roots = roots;
    this.#path = path;
    this.#diagnostics = diagnostics;
  }

  get warnings(): string[] {
    return [...this.#diagnostics.warnings].map(printable);
  }

  at(...steps: Path): Report {
    return new Report(this.#roots, [...this.#path, ...steps], this.#diagnostics);
  }

  /** A report on other files that adds to the same errors and warnings. */
  on(...roots: SourceLocation[]): Report {
    return new Report(roots, [], this.#diagnostics);
  }

  error(message: string): void {
    this.#diagnostics.errors.add(this.#describe(message));
    if (this.#diagnostics.errors.size >= maxErrors) this.stopOnErrors();
  }

  warn(message: string): void {
    this.#diagnostics.warnings.add(this.#describe(message));
  }

  /** For an error after which nothing more can be read. */
  fail(message: string): never {
    throw new ComposeError(...this.#diagnostics.errors, this.#describe(message));
  }

  stopOnErrors(): void {
    if (this.#diagnostics.errors.size > 0) throw new ComposeError(...this.#diagnostics.errors);
  }

  #describe(message: string): string {
    return this.#roots.length === 0 ? message : describe(locate(this.#roots, this.#path), this.#path, message);
  }
}
