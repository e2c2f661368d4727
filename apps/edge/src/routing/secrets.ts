import type { Content, ServiceRoutes } from "@baton/core";
import { StoreUnavailableError } from "@baton/store/edge";
import type { Log } from "../settings.ts";

export type ReadContent = (stack: string, content: Content) => Promise<Buffer>;

const keyOf = (content: Content): string => JSON.stringify(content);

/** The certificates, keys, password files and error pages of the routes, read before a table is applied. */
export class Secrets {
  readonly #read: ReadContent;
  readonly #log: Log;
  #known: ReadonlyMap<string, Buffer>;

  constructor(read: ReadContent, log: Log, known: ReadonlyMap<string, Buffer> = new Map()) {
    this.#known = known;
    this.#read = read;
    this.#log = log;
  }

  get all(): ReadonlyMap<string, Buffer> {
    return this.#known;
  }

  /**
   * An unreadable secret is skipped, which closes its route but does not block the rest of the table. If Redis is away,
   * it throws so that the table is tried again, unless the table is to be served `withoutRedis`.
   */
  async load(services: ServiceRoutes[], withoutRedis: boolean): Promise<void> {
    const known = new Map<string, Buffer>();
    for (const { service, stack, routes, sharedMiddlewares = [] } of services) {
      const contents = routes.flatMap(({ tls, basicAuth }) => [
        ...(typeof tls === "object" ? [tls.certificate, tls.key] : []),
        ...(basicAuth ? [basicAuth.users] : []),
      ]);
      for (const one of [...routes, ...sharedMiddlewares].flatMap(({ middlewares = [] }) => middlewares)) {
        if (one.kind === "basic-auth") contents.push(one.users);
        if (one.kind === "error-file") contents.push(one.page);
      }
      for (const content of contents) {
        const key = keyOf(content);
        try {
          known.set(key, known.get(key) ?? this.#known.get(key) ?? (await this.#read(stack, content)));
        } catch (error) {
          if (error instanceof StoreUnavailableError && !withoutRedis) throw error;
          this.#log.error(`A route of ${service} is closed. ${(error as Error).message}`);
        }
      }
    }
    this.#known = known;
  }

  /** The same buffer for as long as the content is in use. */
  get(content: Content): Buffer | undefined {
    return this.#known.get(keyOf(content));
  }
}
