import { statSync } from "node:fs";
import { Budget, limits, MiB } from "../limits.ts";
import { type Path, type SourceLocation, Report } from "../problems.ts";
import { readAs } from "../schema/fields.ts";
import { ComposeFile } from "../schema/file.ts";
import { parseEnvFile, parseRawEnvFile } from "../text/env-file.ts";
import { interpolateAll, type Lookup } from "../text/interpolate.ts";
import { decodeText, readBytes, shownPath } from "../text/read-file.ts";
import { parseYaml, type YamlDocument } from "../text/yaml.ts";
import { withoutEmptyKeys } from "./empty-keys.ts";
import { absolutePath, resolvePaths } from "./paths.ts";
import { inspectShortForms } from "./short-forms.ts";

/** The name that stands for standard input in a list of files. */
export const standardInput = "-";

export interface FileContext {
  /** The folder that relative paths start from. */
  folder: string;
  lookup: Lookup;
}

/** A document, or several merged. */
export interface Layer {
  file: ComposeFile;
  /** The source locations of the merged documents. Later ones override earlier ones. */
  locations: SourceLocation[];
  cleared: Path[];
}

export interface VariableFile {
  path: string;
  format?: "dotenv" | "raw";
  /** Reports on the key that names the file. */
  referrer: Report;
}

export function isFile(path: string): boolean {
  try {
    return !statSync(path).isDirectory();
  } catch (error) {
    // A file that cannot be accessed counts as present, so that reading it reports the error.
    return (error as NodeJS.ErrnoException).code === "EACCES";
  }
}

/** Reads the files of one project, within one budget and into one report. */
export class Reader {
  readonly budget = new Budget();
  readonly report = new Report();
  /** The sources of the binds that were written as relative paths, made absolute. */
  readonly projectPaths = new Set<string>();
  readonly #cwd: string;
  readonly #stdin: Uint8Array | undefined;
  readonly #texts = new Map<string, string>();
  readonly #parsed = new Map<string, YamlDocument[]>();
  readonly #used = new Set<SourceLocation>();

  constructor(cwd: string, stdin?: Uint8Array) {
    this.#cwd = cwd;
    this.#stdin = stdin;
  }

  shown(path: string): string {
    return path === standardInput ? "stdin" : shownPath(path, this.#cwd);
  }

  /** The variables of `files`, where a later file beats an earlier one. */
  variables(files: VariableFile[], lookup: Lookup): Map<string, string> {
    const values = new Map<string, string>();
    for (const { path, format, referrer } of files) {
      const parse = format === "raw" ? parseRawEnvFile : parseEnvFile;
      const scope = { lookup, earlier: values, budget: this.budget };
      for (const [name, value] of parse(this.#text(path, referrer), this.shown(path), scope, this.report))
        values.set(name, value);
    }
    return values;
  }

  /** `referrer` reports on the key that names the file. */
  documents(path: string, referrer: Report): YamlDocument[] {
    const documents =
      this.#parsed.get(path) ?? parseYaml(this.#text(path, referrer), this.shown(path), this.budget, this.report);
    this.#parsed.set(path, documents);
    return documents;
  }

  layer({ value, location, cleared }: YamlDocument, { folder, lookup }: FileContext, isOverride = false): Layer {
    const report = this.report.on(location);
    if (this.#used.has(location)) this.budget.spendOnCopy(value, report);
    this.#used.add(location);
    const interpolated = interpolateAll(withoutEmptyKeys(value, isOverride), { lookup, budget: this.budget }, report);
    report.stopOnErrors();
    inspectShortForms(interpolated, this.budget, report);
    const file: ComposeFile = readAs(ComposeFile, interpolated, report) ?? {};
    report.stopOnErrors();
    resolvePaths(file, (relative) => absolutePath(relative, folder, lookup("HOME")), this.projectPaths);
    return { file, locations: [location], cleared };
  }

  /** A file is read once, since it may be a pipe. */
  #text(path: string, referrer: Report): string {
    const known = this.#texts.get(path);
    if (known !== undefined) {
      this.budget.spend(1, known.length, referrer);
      return known;
    }
    this.budget.spendOnFile(referrer);
    const bytes = path === standardInput ? (this.#stdin ?? new Uint8Array()) : readBytes(path, referrer);
    if (bytes.length > limits.fileBytes)
      referrer.fail(`stdin is larger than the limit of ${limits.fileBytes / MiB} MiB`);
    this.budget.spend(1, bytes.length, referrer);
    const text = decodeText(bytes, this.shown(path), this.report);
    this.#texts.set(path, text);
    return text;
  }
}
