import { normalPath } from "../routing/paths.ts";
import type { Stage } from "./pipeline.ts";

/** Normalizes the rest, so that stripping /app from /app../x cannot give a path above the task's root. */
export function stripped(url: string, prefix: string): string {
  const rest = url.slice(prefix.length);
  const [path = "", query = ""] = (rest.startsWith("/") ? rest : `/${rest}`).split(/(\?.*)/s);
  return normalPath(path) + query;
}

export function stripPrefixStage(given: string[]): Stage {
  const prefixes = given.map(normalPath);
  return (pipeline) => {
    const { request } = pipeline;
    const prefix = prefixes.find((candidate) => request.url.startsWith(candidate));
    if (prefix !== undefined) {
      request.url = stripped(request.url, prefix);
      request.fields.push("X-Forwarded-Prefix", prefix);
    }
    pipeline.next();
  };
}
