// An operation only says which services it needs stopped. Their stacks' planners suspend and resume them.
import { isSame } from "../digest.ts";
import type { Service, Suspension } from "../model/service.ts";
import type { SuspensionCause } from "../model/suspension.ts";
import type { VolumeOperation } from "../model/volume.ts";
import { isOnHold } from "../recovery/marks.ts";
import type { StackPass } from "../releases/stack-pass.ts";
import { resume, suspend } from "../releases/suspensions.ts";

/** Each suspension has a cause of its own, so that a report about an earlier one is not taken for it. */
const causeOf = ({ id, kind, volume, holds }: VolumeOperation): SuspensionCause => ({
  kind: "volume",
  volume,
  operation: kind,
  id: `${id}.${holds}`,
});

export const suspensionOf = (service: Service, operation: VolumeOperation): Suspension | undefined =>
  service.suspensions?.find(({ cause }) => isSame(cause, causeOf(operation)));

export function advanceVolumeSuspensions(pass: StackPass): void {
  const { volumeOperations, generation } = pass.input;
  if (!volumeOperations) return;
  const wanted = volumeOperations.filter(
    (operation) => operation.suspended.length > 0 && !isOnHold(operation, generation),
  );
  for (const operation of wanted) {
    const shorts = [...pass.services].flatMap(([short, { name }]) => (operation.suspended.includes(name) ? short : []));
    suspend(pass, causeOf(operation), shorts);
  }
  for (const { cause } of [...pass.services.values()].flatMap(({ suspensions = [] }) => suspensions))
    if (cause.kind === "volume" && !wanted.some((operation) => isSame(causeOf(operation), cause))) resume(pass, cause);
}
