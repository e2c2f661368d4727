// Node cannot ask the kernel which port a redirected connection was made to. So the rule that redirects a call to the
// edge writes that port into the destination address: 253.CHECK.HIGH.LOW, in a reserved block that the host takes as
// its own. CHECK derives from the service's name, so that an outdated rule cannot lead to another service.
import { digest } from "../digest.ts";

export const REDIRECT_BLOCK = "253.0.0.0/8";

/** The first two bytes of the addresses to which a service's calls are redirected. */
export const redirectPrefix = (service: string): [number, number] => [
  253,
  Number.parseInt(digest(service).slice(0, 2), 16),
];

/** The port that was called. Nothing, for a connection that was not redirected for this service. */
export function calledPort([block, check]: [number, number], localAddress: string): number | undefined {
  const [first, second, high = 0, low = 0] = localAddress.split(".").map(Number);
  return (first === block && second === check && high * 256 + low) || undefined;
}
