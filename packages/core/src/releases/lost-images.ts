import { type Finding, findings } from "../findings.ts";
import { isShipped } from "../model/shipping.ts";
import type { ImageNeed } from "./image-needs.ts";
import { isRegistryPin } from "./images.ts";
import { shortDigest } from "./differences.ts";

/** What one node said of its images. */
export interface ImageInventory {
  node: { id: string; name: string };
  /** The pins that it has. Unset if it did not answer. */
  present?: string[];
  /** The pins that Baton has kept on it. */
  kept: string[];
}

/** Guarantee 11: names each image that a service or its rollback needs, and that is gone from where it was. */
export function lostImages(needs: ImageNeed[], inventories: ImageInventory[]): Finding[] {
  const current = needs.filter(({ use }) => use === "running" || use === "idle");
  const relevant = [...needs.filter(({ use }) => use === "previous"), ...current];
  // The later entry wins, so an image that a service has now is not also reported for a rollback.
  const distinct = new Map(relevant.map((need) => [`${need.stack} ${need.pinned}`, need]));
  return [...distinct.values()].flatMap(({ stack, pinned, spec, use, path }): Finding[] => {
    const expectedOn = inventories.filter(
      ({ node, kept }) => (path ? undefined : spec.imageNodes?.includes(node.id)) ?? kept.includes(pinned),
    );
    const lost = expectedOn.filter(({ present }) => present && !present.includes(pinned));
    if (lost.length === 0) return [];
    const image = `${spec.template.image} (${shortDigest(pinned)})`;
    const gone = `The image ${image} is gone from ${lost.map(({ node }) => node.name).join(", ")}`;
    const act = use === "previous" ? `a rollback of ${stack}` : `a new task of ${stack}`;
    if (isShipped(pinned)) {
      // Nodes get it from each other, so one copy is enough.
      if (lost.length < expectedOn.length) return [];
      const message = `${path ? `The project's ${path}` : `The image ${image}`} is gone from every node, so ${act} would fail.`;
      const finding = use === "previous" ? findings.warning : findings.problem;
      return [finding("Images", message, "Deploy that version again, which ships it.")];
    }
    if (isRegistryPin(pinned)) {
      if (lost.length < expectedOn.length) return [];
      return [findings.warning("Images", `${gone}, so ${act} needs its registry.`, `Run there: docker pull ${pinned}`)];
    }
    const message = `${gone} and is in no registry, so ${act} would fail there.`;
    return use === "previous"
      ? [findings.warning("Images", message, "Load it there with docker load, or build that version and deploy it.")]
      : [findings.problem("Images", message, "Load it there with docker load, or build it and deploy again.")];
  });
}
