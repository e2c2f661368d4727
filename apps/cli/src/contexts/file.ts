// The saved clusters. The file holds their tokens, so only its owner may read it.
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "../cli-error.ts";
import { homeOf } from "../credentials/files.ts";

/** The Baton on this machine. It is always there, and is not in the file. */
export const DEFAULT_CONTEXT = "default";

export interface Context {
  name: string;
  url: string;
  token?: string;
}

export interface Contexts {
  current: string;
  contexts: Context[];
}

export function contextsPath(env: NodeJS.ProcessEnv): string {
  const xdg = env.XDG_CONFIG_HOME;
  return join(xdg && isAbsolute(xdg) ? xdg : join(homeOf(env), ".config"), "baton", "contexts.json");
}

const isContext = (value: Partial<Context> | null): boolean =>
  typeof value?.name === "string" && typeof value.url === "string" && typeof (value.token ?? "") === "string";

export function readContexts(env: NodeJS.ProcessEnv): Contexts {
  const path = contextsPath(env);
  let problem = "it is not a list of contexts";
  try {
    const saved = JSON.parse(readFileSync(path, "utf8")) as Contexts | null;
    if (typeof saved?.current === "string" && Array.isArray(saved.contexts) && saved.contexts.every(isContext)) {
      return saved;
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return { current: DEFAULT_CONTEXT, contexts: [] };
    // The parser's message would quote the file, and with it a token.
    problem = code ?? "it is not JSON";
  }
  throw new CliError(`Cannot read ${path} (${problem}).`, 2, "Correct it, or remove it and run baton setup again.");
}

/** Replaces the file in one step, so that a crash or a full disk leaves the old one. */
export function writeContexts(env: NodeJS.ProcessEnv, contexts: Contexts): void {
  const path = contextsPath(env);
  const draft = `${path}.${process.pid}`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(draft, `${JSON.stringify(contexts, undefined, 2)}\n`, { mode: 0o600, flush: true });
    renameSync(draft, path);
  } catch (error) {
    if (existsSync(draft)) rmSync(draft);
    const { code } = error as NodeJS.ErrnoException;
    throw new CliError(
      `Cannot write ${path} (${systemReason(code)}).`,
      1,
      "Make its folder writable, or set XDG_CONFIG_HOME.",
    );
  }
}

export function unknownContext(name: string, { contexts }: Contexts): CliError {
  const names = [DEFAULT_CONTEXT, ...contexts.map((context) => context.name)].join(", ");
  return new CliError(`There is no context ${name}.`, 2, `Use one of: ${names}.`);
}
