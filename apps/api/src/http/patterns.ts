import { type Middleware, patternProblem, RefusedError, type StackSpec } from "@baton/core";

function patternsOf(middleware: Middleware): string[] {
  if (middleware.kind === "redirect") return [middleware.pattern];
  if (middleware.kind === "cors") return middleware.originPatterns ?? [];
  return middleware.kind === "forward-auth" && middleware.copyPattern ? [middleware.copyPattern] : [];
}

/** The spec's schema cannot check RE2's syntax. */
export async function refuseBadPatterns({ services }: StackSpec): Promise<void> {
  for (const [service, { ingress }] of Object.entries(services)) {
    const all = [...ingress.routes, ...(ingress.sharedMiddlewares ?? [])].flatMap(
      ({ middlewares = [] }) => middlewares,
    );
    for (const pattern of new Set(all.flatMap(patternsOf))) {
      const problem = patternProblem(pattern, (await import("re2js")).RE2JS);
      if (problem) throw new RefusedError("invalid-pattern", { service, problem });
    }
  }
}
