import { statSync } from "node:fs";
import { Budget, limits, MiB } from "../limits.ts";
import { type Path, type Place, Report } from "../problems.ts";
import { isMapping } from "../records.ts";
import { asText, readAs } from "../schema/fields.ts";
import { ComposeFile } from "../schema/file.ts";
import { parseShortPort } from "../schema/ports.ts";
import { parseEnvFile, parseRawEnvFile } from "../text/env-file.ts";
import { interpolateAll, type Lookup } from "../text/interpolate.ts";
import { decodeText, readBytes, shownPath } from "../text/read-file.ts";
import { splitWords } from "../text/shell-words.ts";
import { parseYaml, type YamlDocument } from "../text/yaml.ts";
import { absolutePath, resolvePaths } from "./paths.ts";

/** The name that stands for standard input in a list of files. */
export const standardInput = "-";

/** What a file is read against. */
export interface Setting {
  /** Where its relative paths start. */
  folder: string;
  lookup: Lookup;
}

/** A document, or several merged. */
export interface Layer {
  file: ComposeFile;
  /** Where its values were written, the weakest first. */
  places: Place[];
  cleared: Path[];
}

export function isFile(path: string): boolean {
  try {
    return !statSync(path).isDirectory();
  } catch (error) {
    // A file that may not be looked at must not pass for an absent one.
    return (error as NodeJS.ErrnoException).code === "EACCES";
  }
}

/** Reads the files of one project, within one budget and into one report. */
export class Reader {
  readonly budget = new Budget();
  readonly report = new Report();
  readonly #cwd: string;
  readonly #stdin: Uint8Array | undefined;
  readonly #texts = new Map<string, string>();
  readonly #parsed = new Map<string, YamlDocument[]>();

  constructor(cwd: string, stdin?: Uint8Array) {
    this.#cwd = cwd;
    this.#stdin = stdin;
  }

  shown(path: string): string {
    return path === standardInput ? "stdin" : shownPath(path, this.#cwd);
  }

  /** `asker` reports on the key that names the file. */
  variables(path: string, lookup: Lookup, asker: Report, format: "dotenv" | "raw" = "dotenv"): Map<string, string> {
    const parse = format === "raw" ? parseRawEnvFile : parseEnvFile;
    return parse(this.#text(path, asker), this.shown(path), { lookup, budget: this.budget }, this.report);
  }

  documents(path: string, asker: Report): YamlDocument[] {
    const documents =
      this.#parsed.get(path) ?? parseYaml(this.#text(path, asker), this.shown(path), this.budget, this.report);
    if (this.#parsed.has(path)) for (const { value } of documents) this.budget.spendOnCopy(value, asker);
    this.#parsed.set(path, documents);
    return documents;
  }

  layers(path: string, { folder, lookup }: Setting, asker: Report): Layer[] {
    return this.documents(path, asker).map(({ value, place, cleared }) => {
      const report = this.report.on(place);
      const interpolated = interpolateAll(value, { lookup, budget: this.budget }, report);
      report.stopOnErrors();
      this.#inspectShortForms(interpolated, report);
      const file: ComposeFile = readAs(ComposeFile, interpolated, report) ?? {};
      report.stopOnErrors();
      resolvePaths(file, (relative) => absolutePath(relative, folder, lookup("HOME")));
      return { file, places: [place], cleared };
    });
  }

  /** What must be seen before short forms are rewritten: how far port ranges expand, and what a command loses. */
  #inspectShortForms(file: unknown, report: Report): void {
    for (const [name, service] of Object.entries(isMapping(file) && isMapping(file.services) ? file.services : {})) {
      if (!isMapping(service)) continue;
      const here = report.at("services", name);
      for (const port of Array.isArray(service.ports) ? service.ports : [])
        this.budget.spend(4 * (parseShortPort(asText(port) ?? "")?.targets.length ?? 0), 0, here.at("ports"));
      for (const key of ["command", "entrypoint"]) {
        const operator = splitWords(asText(service[key]) ?? "")?.stoppedAt;
        if (operator)
          here.at(key).warn(`no shell runs this, so it ends before "${operator}"; write sh -c '...' to run it all`);
      }
    }
  }

  /** A file is read once, since it may be a pipe. */
  #text(path: string, asker: Report): string {
    const known = this.#texts.get(path);
    if (known !== undefined) {
      this.budget.spend(1, known.length, asker);
      return known;
    }
    this.budget.spendOnFile(asker);
    const bytes = path === standardInput ? (this.#stdin ?? new Uint8Array()) : readBytes(path, asker);
    if (bytes.length > limits.fileBytes) asker.fail(`stdin is larger than the limit of ${limits.fileBytes / MiB} MiB`);
    this.budget.spend(1, bytes.length, asker);
    const text = decodeText(bytes, this.shown(path), this.report);
    this.#texts.set(path, text);
    return text;
  }
}
