import { readFileSync } from "node:fs";
import { builtinModules } from "node:module";
import { relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build, type Plugin } from "esbuild";
import type * as history from "./history/history.ts";

/** Replaces `from`, which must be in the file once, whatever its white space. */
export interface Edit {
  file: string;
  from: string;
  to: string;
}

const standIn = (name: string): string => resolve(`infra/simulation/stand-ins/${name}.ts`);

/** Where the store, the worker and the API's volume transfers meet the outside. All the rest of them runs as it is. */
const standIns: [RegExp, string][] = [
  [/^ioredis$/, "ioredis"],
  [/^bullmq$/, "bullmq"],
  [/^node:(crypto|dgram|fs|os|timers)\b|\/host-id\.ts$/, "node"],
  [/^node:stream$/, "stream"],
  [/\/prober\.ts$/, "prober"],
  [/\/log-archive\.ts$/, "log-archive"],
];

const withStandIns: Plugin = {
  name: "stand-ins",
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, ({ path, importer }) => {
      const isBatons = /^(packages\/store|apps\/worker|apps\/api\/src\/volumes)\//.test(relative(".", importer));
      const name = path.endsWith("/open-engine.ts")
        ? "open-engine"
        : isBatons && standIns.find(([pattern]) => pattern.test(path))?.[1];
      if (name) return { path: standIn(name) };
      const isOwn = /^(\.|\/|@baton\/)/.test(path) && !builtinModules.includes(path);
      return isOwn ? undefined : { path, external: true, sideEffects: false };
    });
  },
};

export function edited(source: string, { file, from, to }: Edit): string {
  const words = from.split(/\s+/).map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  const parts = source.split(new RegExp(words.join("\\s*")));
  if (parts.length !== 2)
    throw new Error(`${file} has this ${parts.length - 1} times, so its mutant needs updating: ${from}`);
  return parts.join(to);
}

const withEdits = (edits: Edit[]): Plugin => ({
  name: "edits",
  setup(bundler) {
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
      const own = edits.filter(({ file }) => resolve(file) === path);
      return own.length > 0 ? { contents: own.reduce(edited, readFileSync(path, "utf8")), loader: "ts" } : undefined;
    });
  },
});

/** Bundles a module of the simulation with Baton's code, and imports it. Run it from the project's root. */
export async function load<Module = typeof history>(
  name: string,
  edits: Edit[] = [],
  entry = "history/history.ts",
): Promise<Module> {
  const outfile = resolve(`.cache/simulation/${name}.mjs`);
  await build({
    entryPoints: [resolve("infra/simulation", entry)],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    inject: [standIn("globals")],
    define: { "process.pid": "1" },
    plugins: [withStandIns, withEdits(edits)],
    logLevel: "error",
  });
  return (await import(pathToFileURL(outfile).href)) as Module;
}
