// Which services use a volume. A file and a pin may have a name with placeholders, where the engine has the filled one.
import type { Node } from "../model/node.ts";
import type { Pin, Service } from "../model/service.ts";
import { placeholderFiller } from "../placeholders.ts";
import { anonymousVolumePrefix } from "../placement/data.ts";

export function volumeName(source: string, slot: Pick<Pin, "service" | "slot">, node: Node, service?: Service): string {
  if (!source.includes("{{")) return source;
  const task = { ...slot, id: "", stack: service?.stack ?? "" };
  return placeholderFiller(task, node, service?.target.spec.labels ?? {})(source);
}

export const pinnedVolumes = (pin: Pin, node: Node): string[] =>
  pin.data.filter((data) => !data.startsWith("/")).map((data) => volumeName(data, pin, node));

/** The service's slots that are on a node, or may be placed there. */
export function slotsOn(service: Service, node: Node, pins: Pin[]): string[] {
  if (service.target.spec.mode === "global") return [node.id];
  const own = pins.filter((pin) => pin.service === service.name);
  const slots = new Set([...Object.keys(service.slots), ...own.map(({ slot }) => slot)]);
  if (slots.size === 0) return ["1"];
  return [...slots].filter((slot) => (own.find((pin) => pin.slot === slot)?.node ?? node.id) === node.id);
}

/** How a service's present version mounts a node's volume, if it does. */
export function accessOf(service: Service, volume: string, node: Node, pins: Pin[]): "write" | "read" | undefined {
  const candidates = service.target.spec.template.mounts.filter(
    (mount) => mount.type === "volume" && (mount.source === volume || mount.source?.includes("{{")),
  );
  if (candidates.length === 0 && !volume.startsWith(`${service.name}.`)) return undefined;
  const slots = slotsOn(service, node, pins);
  if (
    slots.some((slot) => volume.startsWith(anonymousVolumePrefix(service.name, slot)) && /\.[0-9a-f]{10}$/.test(volume))
  )
    return "write";
  const mounts = candidates.flatMap((mount) =>
    mount.type === "volume" &&
    slots.some((slot) => volumeName(mount.source!, { service: service.name, slot }, node, service) === volume)
      ? mount
      : [],
  );
  if (mounts.length === 0) return undefined;
  return mounts.every(({ readOnly }) => readOnly) ? "read" : "write";
}
