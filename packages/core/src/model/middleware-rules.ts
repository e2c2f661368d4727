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
