import { dirname, join } from "node:path";
import { isSame } from "@baton/core";
import { limits } from "../limits.ts";
import type { Report } from "../problems.ts";
import { type Mapping, mapValues, own } from "../records.ts";
import { type ComposeFile, type Include, resourceKinds } from "../schema/file.ts";
import type { Lookup } from "../text/interpolate.ts";
import { applyExtends, mergeLayers } from "./extends.ts";
import { absolutePath } from "./paths.ts";
import { isFile, type Layer, type Reader, type Setting } from "./reader.ts";

const includedKinds = ["services", ...resourceKinds, "models"] as const;

/** `outer`, then the variables of `files`, where a later file beats an earlier one. */
export function withEnvFiles(outer: Lookup, files: string[], reader: Reader, asker: Report): Lookup {
  const values = reader.variables(
    files.map((path) => ({ path, asker })),
    outer,
  );
  return (name) => outer(name) ?? values.get(name);
}

export const defaultEnvFiles = (folder: string): string[] => [join(folder, ".env")].filter(isFile);

/** Merges a list of files, each with what it includes and extends. */
export class Assembler {
  /** The setting of each included service, secret and config, by `kind/name`: an included file has its own `.env`. */
  readonly settings = new Map<string, Setting>();
  readonly #reader: Reader;

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  assemble(paths: string[], setting: Setting, asker: Report, chain: string[] = []): Layer {
    const layers = paths.flatMap((path, fileIndex) => {
      const trail = [...chain, path];
      if (chain.includes(path))
        asker.fail(
          `files include each other in a circle: ${trail.map((file) => this.#reader.shown(file)).join(" -> ")}`,
        );
      if (chain.length > limits.nesting) asker.fail(`include goes deeper than the limit of ${limits.nesting} levels`);
      return this.#reader
        .documents(path, asker)
        .map((document, i) => this.#reader.layer(document, setting, fileIndex + i > 0))
        .map((layer) =>
          applyExtends({ path, setting, layer: this.#withIncludes(layer, setting, trail) }, this.#reader),
        );
    });
    return mergeLayers(layers);
  }

  #withIncludes(layer: Layer, setting: Setting, chain: string[]): Layer {
    const { include = [], ...file } = layer.file;
    const included: Layer[] = [];
    for (const [i, entry] of include.entries()) {
      const report = this.#reader.report.on(...layer.places).at("include", i);
      this.#reader.budget.spendOnFile(report);
      const next = this.#include(entry, setting, report, chain);
      included.push({ ...next, file: withoutKnown(next.file, included) });
    }
    return mergeLayers([...included, { ...layer, file }]);
  }

  #include(entry: Include, outer: Setting, report: Report, chain: string[]): Layer {
    const absolute = (path: string): string => {
      if (/^(\w+:\/\/|git@)/.test(path)) report.fail("only local files can be included; download this one first");
      return absolutePath(path, outer.folder, outer.lookup("HOME"));
    };
    const paths = entry.path.map(absolute);
    const folder = entry.project_directory ? absolute(entry.project_directory) : dirname(paths[0] ?? outer.folder);
    const envFiles = entry.env_file?.map(absolute) ?? defaultEnvFiles(folder);
    const setting = { folder, lookup: withEnvFiles(outer.lookup, envFiles, this.#reader, report) };

    const { file, places } = this.assemble(paths, setting, report, chain);
    for (const kind of includedKinds)
      for (const key of Object.keys(file[kind] ?? {}).map((name) => `${kind}/${name}`))
        if (!this.settings.has(key)) this.settings.set(key, setting);
    const present = includedKinds.filter((kind) => file[kind]);
    return { file: Object.fromEntries(present.map((kind) => [kind, file[kind]])), places, cleared: [] };
  }
}

/** Two included files may both include a third, whose lists must not then be doubled. */
function withoutKnown(file: ComposeFile, earlier: Layer[]): ComposeFile {
  const isKnown = (kind: string, name: string, value: unknown): boolean =>
    earlier.some((layer) => isSame(own((layer.file as Record<string, Mapping>)[kind], name), value));
  return mapValues(file as Record<string, Mapping>, (definitions, kind) =>
    Object.fromEntries(Object.entries(definitions).filter(([name, value]) => !isKnown(kind, name, value))),
  );
}
