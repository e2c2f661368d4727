import { parseShippedPin, type ShippedKind } from "../model/shipping.ts";
import type { ServiceSpec } from "../model/spec.ts";
import { projectMountsOf, projectVolumeName } from "../project-files.ts";
import { RefusedError } from "../refusals.ts";

/** Mounting what was shipped needs no permission, so a spec may name only what was shipped for its own stack. */
export function refuseForeignShipments(stack: string, service: string, { template }: ServiceSpec): void {
  const isOwn = (pin: string, ...kinds: ShippedKind[]): boolean => {
    const parsed = parseShippedPin(pin);
    return parsed?.stack === stack && kinds.includes(parsed.kind);
  };
  const { pinnedImage = "" } = template;
  if (parseShippedPin(pinnedImage) && !isOwn(pinnedImage, "image"))
    throw new RefusedError("foreign-shipment", { service, pin: pinnedImage });
  for (const mount of projectMountsOf(template)) {
    const { path, pin } = mount.project;
    if (!isOwn(pin, "file", "folder")) throw new RefusedError("foreign-shipment", { service, pin });
    const kind = isOwn(pin, "file") ? "file" : "folder";
    const isWellFormed =
      mount.type === "bind"
        ? mount.readOnly && mount.source === path
        : mount.source === projectVolumeName(stack, path, kind) &&
          mount.noCopy &&
          !mount.driver &&
          !mount.driverOptions;
    if (!isWellFormed) throw new RefusedError("invalid-project-mount", { service, target: mount.target });
  }
}
