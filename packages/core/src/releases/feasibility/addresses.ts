// Docker refuses to start a container whose fixed address another one has.
import { mayBeOneShot, type ServiceSpec } from "../../model/spec.ts";
import type { Release } from "../../model/stack.ts";
import { RefusedError } from "../../refusals.ts";
import { awaitedBy, type Gate } from "../order.ts";
import { formerNames } from "../renames.ts";
import type { StackPass } from "../stack-pass.ts";

/** On several nodes, a network that Baton does not manage may be a separate one on each. */
function addressesOf(pass: StackPass, { template }: ServiceSpec): string[] {
  return template.networks.flatMap(({ name, address, external, driver }) =>
    address && (pass.input.nodes.length === 1 || (!external && !driver)) ? `${address} on ${name}` : [],
  );
}

export function refuseTakenAddresses(pass: StackPass, release: Release, gates: Map<string, Gate[]>): void {
  const hasTasks = (short: string): boolean => release.replicas[short] !== 0;
  const keepsRunning = (spec: ServiceSpec): boolean => !spec.job && !mayBeOneShot(spec);
  for (const short of release.members.filter(hasTasks)) {
    const spec = release.services[short]!;
    for (const address of addressesOf(pass, spec)) {
      const service = pass.fullName(short);
      const hasIt = (other: ServiceSpec): boolean => keepsRunning(other) && addressesOf(pass, other).includes(address);
      const duplicate = Object.keys(release.services).find(
        (name) => name !== short && hasTasks(name) && hasIt(release.services[name]!),
      );
      if (duplicate && keepsRunning(spec))
        throw new RefusedError("address-repeated", { service, address, other: pass.fullName(duplicate) });

      for (const [name, user] of pass.services) {
        if (name === short || user.target.removing || !user.status?.ready || !hasIt(user.target.spec)) continue;
        if (formerNames(pass, release, short).includes(name)) continue;
        if (release.members.includes(name) && !awaitedBy(gates, name).has(short)) continue;
        throw new RefusedError("address-in-use", { service, address, other: user.name });
      }
    }
  }
}
