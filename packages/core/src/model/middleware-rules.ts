// Kept out of ingress-middlewares.ts, so that an edge need not load zod.

/** The edge writes these for each hop. Another value could make a client and a task read one message differently. */
export const isFramingHeader = (name: string): boolean =>
  /^(host|content-length|transfer-encoding|connection|upgrade|te|keep-alive|proxy-connection|http2-settings)$/i.test(
    name,
  );

/** Whether it decides who is served. What a shared one does is not known ahead. */
export const restrictsAccess = ({ kind }: { kind: string }): boolean =>
  kind === "allow" || kind === "basic-auth" || kind === "forward-auth" || kind === "shared";

/** Whether a route without it would serve pages that the route with it does not. */
export const isUnsafeToSkip = (middleware: { kind: string }): boolean =>
  restrictsAccess(middleware) || middleware.kind === "strip-prefix";

/** A match takes up to this many steps for each character of a URL. */
const MAX_INSTRUCTIONS = 2000;

/** What is wrong with a middleware's pattern. `engine` is RE2, which the core may not import. */
export function patternProblem(
  pattern: string,
  engine: { compile(pattern: string): { programSize(): number } },
): string | undefined {
  try {
    return engine.compile(pattern).programSize() > MAX_INSTRUCTIONS
      ? "it is too complex; use smaller repeats"
      : undefined;
  } catch (error) {
    return (error as Error).message.replace("error parsing regexp: ", "");
  }
}
