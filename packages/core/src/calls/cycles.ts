import type { LiveEdge } from "../model/routes.ts";
import { reachable } from "../reachable.ts";

/**
 * The services that a request to `service` may lead to, going by the calls that the edges have seen. If one of them
 * calls back while `service` drains, holding that call would keep the drain waiting for itself.
 */
export function servicesDownstream(service: string, edges: LiveEdge[]): string[] {
  const calleesOf = (caller: string): string[] =>
    edges.flatMap(({ callers = {} }) => Object.keys(callers).filter((callee) => callers[callee]!.includes(caller)));
  return [...reachable(calleesOf(service), calleesOf)].toSorted();
}
