import { DEFAULT_API, isSshUrl } from "../ssh/address.ts";
import { type Context, DEFAULT_CONTEXT, readContexts, unknownContext } from "./file.ts";

/** The Baton that a command talks to. It has a `name` if a saved context was used. */
export type Selection = Pick<Context, "url" | "token"> & { name?: string };

/**
 * BATON_URL wins over BATON_CONTEXT, which `--context` sets, and that over the current context. A saved token is
 * only ever sent to the address that it was saved with.
 */
export function selectContext(env: NodeJS.ProcessEnv): Selection {
  const url = env.BATON_URL;
  if (url && (env.BATON_TOKEN || !isSshUrl(url))) return { url };
  const saved = readContexts(env);
  if (url) return saved.contexts.find((context) => context.url === url) ?? { url };
  const name = env.BATON_CONTEXT || saved.current;
  if (name === DEFAULT_CONTEXT) return { url: DEFAULT_API };
  const context = saved.contexts.find((one) => one.name === name);
  if (!context) throw unknownContext(name, saved);
  return context;
}
