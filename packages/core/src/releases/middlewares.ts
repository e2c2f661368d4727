// Connects a stack's middlewares to the services that they call, and to the other stacks that define them.
import { routeKey } from "../model/ingress-keys.ts";
import type { HttpRoute, Ingress, MiddlewareOf, ServiceAddress } from "../model/ingress.ts";
import type { Service } from "../model/service.ts";
import type { ServiceSpec } from "../model/spec.ts";
import { type Author, maySeeStack } from "../model/token.ts";
import { RefusedError } from "../refusals.ts";
import type { StackPass } from "./stack-pass.ts";

type Specs = Record<string, ServiceSpec>;
type Reference = MiddlewareOf<"shared">;

const referencesIn = ({ routes }: Ingress): Reference[] =>
  routes.flatMap(({ middlewares = [] }) => middlewares.filter((one) => one.kind === "shared"));

const defines = ({ ingress }: ServiceSpec, name: string): boolean =>
  ingress.sharedMiddlewares?.some((shared) => shared.name === name) ?? false;

const stacksDefining = (services: Service[], name: string): string[] => [
  ...new Set(services.flatMap(({ stack, target }) => (!target.removing && defines(target.spec, name) ? stack : []))),
];

/** The middlewares of other stacks that a service uses, and that those stacks no longer define. */
export function missingMiddlewares(spec: ServiceSpec, services: Service[]): string[] {
  const used = new Map(referencesIn(spec.ingress).map((one) => [`${one.stack}/${one.name}`, one]));
  return [...used].flatMap(([text, { name, stack }]) => (stacksDefining(services, name).includes(stack!) ? [] : text));
}

/** A name keeps the stack that it had, so that no stack can take its requests over by defining the same name. */
const earlierStackOf = (pass: StackPass, name: string): string | undefined =>
  [...pass.services.values()]
    .flatMap(({ target }) => referencesIn(target.spec.ingress))
    .find((one) => one.name === name)?.stack;

function candidatesFor(pass: StackPass, { name, stack }: Reference, author: Author | undefined): string[] {
  const wanted = stack ?? earlierStackOf(pass, name);
  return stacksDefining(pass.input.services, name).filter(
    (other) => other !== pass.name && other === (wanted ?? other) && maySeeStack(author, other),
  );
}

/** Gives each middleware of another stack the name of that stack, which the author must be allowed to see. */
function linkStacks(
  pass: StackPass,
  short: string,
  ingress: Ingress,
  author: Author | undefined,
  warnings: Set<string>,
): Ingress {
  const service = pass.fullName(short);
  const before = pass.activeService(short)?.target.spec.ingress;
  const found = new Map<string, string[]>();
  const stacksFor = (reference: Reference): string[] => {
    const key = `${reference.stack}/${reference.name}`;
    if (!found.has(key)) found.set(key, candidatesFor(pass, reference, author));
    return found.get(key)!;
  };
  const link = (route: HttpRoute): HttpRoute => {
    const unlinked = referencesIn({ ...ingress, routes: [route] }).find((one) => stacksFor(one).length !== 1);
    if (!unlinked) {
      const middlewares = route.middlewares?.map((one) =>
        one.kind === "shared" ? { ...one, stack: stacksFor(one)[0]! } : one,
      );
      return middlewares ? { ...route, middlewares } : route;
    }
    const key = routeKey(route);
    const stack = unlinked.stack ?? earlierStackOf(pass, unlinked.name);
    const facts = { service, route: key, name: unlinked.name, stack, stacks: stacksFor(unlinked) };
    const error = new RefusedError("middleware-not-found", facts);
    // As for other Traefik labels that cannot be honoured, a new route is left out. One that is served is not given up.
    if (before?.routes.some((old) => routeKey(old) === key && (!old.closed || old.middlewares))) throw error;
    warnings.add(`${error.message} Until then the route answers 404.`);
    const { host, path, match, target, protocol, tls, plainHttp, httpsRedirect } = route;
    return { host, path, match, target, protocol, tls, plainHttp, httpsRedirect, closed: true };
  };
  const linked = { ...ingress, routes: ingress.routes.map(link) };
  const known = before ? referencesIn(before) : [];
  for (const { name, stack } of referencesIn(linked))
    if (!known.some((one) => one.name === name && one.stack === stack))
      warnings.add(`${service} uses the middleware ${name} of the stack ${stack}, and follows its changes.`);
  return linked;
}

const addressesIn = ({ routes, sharedMiddlewares = [] }: Ingress): ServiceAddress[] =>
  [...routes, ...sharedMiddlewares].flatMap(({ middlewares = [] }) =>
    middlewares.flatMap((one) => ("address" in one ? one.address : [])),
  );

/** The services of a deploy, with `middlewarePorts` and the stacks of shared middlewares filled in. */
export function linkMiddlewares(
  pass: StackPass,
  { named, carried }: { named: Specs; carried: Specs },
  author: Author | undefined,
  warnings: Set<string>,
): Specs {
  const called = new Map<string, Set<number>>();
  for (const [short, { ingress }] of Object.entries({ ...carried, ...named })) {
    for (const { service, port } of addressesIn(ingress)) {
      const isOpen = Object.hasOwn(carried, service) && carried[service]!.ingress.middlewarePorts?.includes(port);
      if (!isOpen && !Object.hasOwn(named, service))
        throw new RefusedError("middleware-service-missing", { service: pass.fullName(short), called: service });
      called.set(service, (called.get(service) ?? new Set<number>()).add(port));
    }
  }
  const entries = Object.entries(named).map(([short, spec]) => {
    const { middlewarePorts: _given, ...ingress } = linkStacks(pass, short, spec.ingress, author, warnings);
    const middlewarePorts = [...(called.get(short) ?? [])].toSorted((a, b) => a - b);
    return [short, { ...spec, ingress: called.has(short) ? { ...ingress, middlewarePorts } : ingress }] as const;
  });
  return Object.fromEntries(entries);
}

/** Warns of other stacks' routes that would lose a middleware if the stack had only the services `kept`. */
export function lostMiddlewareWarnings(pass: StackPass, kept: Specs, author: Author | undefined): string[] {
  const isIn = (specs: ServiceSpec[], name: string): boolean => specs.some((spec) => defines(spec, name));
  const present = [...pass.services.values()].map(({ target }) => target.spec);
  const warnings = pass.input.services.flatMap(({ stack, name: service, target }) =>
    referencesIn(target.spec.ingress)
      .filter((one) => one.stack === pass.name && isIn(present, one.name) && !isIn(Object.values(kept), one.name))
      .map(
        ({ name }) =>
          `${maySeeStack(author, stack) ? service : "A service of another stack"} uses the middleware ${name}, which this removes. Its routes will answer 503 until ${pass.name} defines it again.`,
      ),
  );
  return [...new Set(warnings)];
}
