import type { Node } from "../model/node.ts";
import type { ServiceSpec } from "../model/spec.ts";
import { type Change, RefusedError } from "../model/stack.ts";

/** A worker that has just started needs a moment to register its engine. */
const NODE_PATIENCE_MS = 10_000;

export interface ImageQuestion {
  image: string;
  localOnly: boolean;
}

/** What a change needs to know of images. `current` is the spec of the service that an `update` names. */
export function imagesOf({ request }: Change, current?: ServiceSpec): ImageQuestion[] {
  if (request.kind === "update" && request.image !== undefined && current) {
    return [{ image: request.image, localOnly: current.imageSource === "local" }];
  }
  const specs = request.kind === "deploy" ? Object.values(request.spec.services) : [];
  return [...new Set(specs.map(({ template }) => template.image))].map((image) => ({
    image,
    localOnly: specs.every((spec) => spec.template.image !== image || spec.imageSource === "local"),
  }));
}

/** The host that the user builds on comes first, so its image wins over a stale one of the same name. */
function inAskingOrder(nodes: Node[]): Node[] {
  const rank = (node: Node): number => Number(node.role !== "manager") * 2 + Number(node.host === undefined);
  return nodes.toSorted((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
}

/**
 * The nodes whose answers are still needed. One node is enough for images that a registry has;
 * for the others, every node is asked what it holds.
 */
export function nodesToHearFrom(change: Change, images: ImageQuestion[], nodes: Node[]): Node[] {
  const ready = inAskingOrder(nodes.filter(({ state }) => state === "ready"));
  const hasAnswered = (node: Node): boolean => images.every(({ image }) => change.lookups[node.id]?.[image]);
  const answers = Object.values(change.lookups);
  if (images.every(({ image }) => answers.some((answer) => answer[image]?.found === "registry"))) return [];
  return ready.some(hasAnswered) ? ready.filter((node) => !hasAnswered(node)) : ready.slice(0, 1);
}

/** Whether no node is ready, and one is still worth waiting for. */
export function awaitsAnyNode(change: Change, nodes: Node[], now: number): boolean {
  if (nodes.some(({ state }) => state === "ready")) return false;
  if (now < change.createdAt + NODE_PATIENCE_MS) return true;
  const message =
    nodes.length === 0
      ? "There is no node to run on. Start Docker where the worker runs, or add one: baton node add NAME ENDPOINT"
      : "No node answers. Check that Docker is running on them: baton node ls";
  throw new RefusedError("unavailable", message);
}

/** Ties a spec to the exact image that its tag stands for now. */
export function pinImage(spec: ServiceSpec, change: Change, nodes: Node[], warnings: Set<string>): ServiceSpec {
  const { image } = spec.template;
  const answers = inAskingOrder(nodes).flatMap((node) => {
    const lookup = change.lookups[node.id]?.[image];
    return lookup ? { node, ...lookup } : [];
  });
  const best = answers.find(({ found }) => found === "registry") ?? answers.find(({ found }) => found === "local");
  if (!best || best.found === "nowhere") {
    const cause = answers[0]?.found === "nowhere" ? answers[0].message : "no node answered";
    throw new RefusedError("unavailable", cause.includes(image) ? cause : `The image ${image} was not found: ${cause}`);
  }
  const pinned = { ...spec, imageNodes: undefined, template: { ...spec.template, pinnedImage: best.pinned } };
  if (best.found === "registry") return pinned;

  const holders = answers.filter((answer) => answer.found === "local" && answer.pinned === best.pinned);
  if (best.note) warnings.add(best.note);
  if (holders.length < nodes.length) {
    const names = holders.map(({ node }) => node.name).join(", ");
    const others = answers.filter((answer) => answer.found === "local" && answer.pinned !== best.pinned);
    const aside =
      others.length > 0 ? ` (another build of it is on ${others.map(({ node }) => node.name).join(", ")})` : "";
    warnings.add(
      `${image} is in no registry, so it runs only on ${names}${aside}. Push it to a registry to use every node.`,
    );
  }
  return { ...pinned, imageNodes: holders.map(({ node }) => node.id).toSorted() };
}
