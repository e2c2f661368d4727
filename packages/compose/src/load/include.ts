import { dirname, join } from "node:path";
import { isSame } from "@baton/core";
import { limits } from "../limits.ts";
import type { Report } from "../problems.ts";
import { type Mapping, mapValues, own } from "../records.ts";
import { type ComposeFile, type Include, resourceKinds } from "../schema/file.ts";
import type { Lookup } from "../text/interpolate.ts";
import { applyExtends, mergeLayers } from "./extends.ts";
import { absolutePath } from "./paths.ts";
import { isFile, type Layer, type Reader, type FileContext } from "./reader.ts";

const includedKinds = ["services", ...resourceKinds, "models"] as const;

/** Looks a variable up in `outer`, then in `files`, of which the last wins. */
export function withEnvFiles(outer: Lookup, files: string[], reader: Reader, referrer: Report): Lookup {
  const values = reader.variables(
    files.map((path) => ({ path, referrer })),
    outer,
  );
  return (name) => outer(name) ?? values.get(name);
}

export const defaultEnvFiles = (folder: string): string[] => [join(folder, ".env")].filter(isFile);

/** Merges a list of files, each with what it includes and extends. */
export class FileMerger {
  /** The folder and variables of each included service, secret and config, by `kind/name`: an included file has its own `.env`. */
  readonly contexts = new Map<string, FileContext>();
  readonly #reader: Reader;

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  merge(paths: string[], context: FileContext, referrer: Report, chain: string[] = []): Layer {
    const layers = paths.flatMap((path, fileIndex) => {
      const trail = [...chain, path];
      if (chain.includes(path))
        referrer.fail(
          `files include each other in a circle: ${trail.map((file) => this.#reader.shown(file)).join(" -> ")}`,
        );
      if (chain.length > limits.nesting)
        referrer.fail(`include goes deeper than the limit of ${limits.nesting} levels`);
      return this.#reader
        .documents(path, referrer)
        .map((document, i) => this.#reader.layer(document, context, fileIndex + i > 0))
        .map((layer) =>
          applyExtends({ path, context, layer: this.#withIncludes(layer, context, trail) }, this.#reader),
        );
    });
    return mergeLayers(layers);
  }

  #withIncludes(layer: Layer, context: FileContext, chain: string[]): Layer {
    const { include = [], ...file } = layer.file;
    const included: Layer[] = [];
    for (const [i, entry] of include.entries()) {
      const report = this.#reader.report.on(...layer.locations).at("include", i);
      this.#reader.budget.spendOnFile(report);
      const next = this.#include(entry, context, report, chain);
      included.push({ ...next, file: withoutKnown(next.file, included) });
    }
    return mergeLayers([...included, { ...layer, file }]);
  }

  #include(entry: Include, outer: FileContext, report: Report, chain: string[]): Layer {
    const absolute = (path: string): string => {
      if (/^(\w+:\/\/|git@)/.test(path)) report.fail("only local files can be included; download this one first");
      return absolutePath(path, outer.folder, outer.lookup("HOME"));
    };
    const paths = entry.path.map(absolute);
    const folder = entry.project_directory ? absolute(entry.project_directory) : dirname(paths[0] ?? outer.folder);
    const envFiles = entry.env_file?.map(absolute) ?? defaultEnvFiles(folder);
    const context = { folder, lookup: withEnvFiles(outer.lookup, envFiles, this.#reader, report) };

    const { file, locations } = this.merge(paths, context, report, chain);
    for (const kind of includedKinds)
      for (const key of Object.keys(file[kind] ?? {}).map((name) => `${kind}/${name}`))
        if (!this.contexts.has(key)) this.contexts.set(key, context);
    const present = includedKinds.filter((kind) => file[kind]);
    return { file: Object.fromEntries(present.map((kind) => [kind, file[kind]])), locations, cleared: [] };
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
