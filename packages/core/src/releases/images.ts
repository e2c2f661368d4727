import type { Node } from "../model/node.ts";
import type { Service } from "../model/service.ts";
import { isShipped } from "../model/shipping.ts";
import { registryOf, type ServiceSpec } from "../model/spec.ts";
import type { Change, ImageLookup, RegistryProblem } from "../model/stack.ts";
import { unmetConstraint } from "../placement/constraints.ts";
import { RefusedError } from "../refusals.ts";
import { specsToSpread } from "./spread.ts";

/** A worker that has just started needs a moment to register its engine. */
const NODE_TIMEOUT_MS = 10_000;

export interface ImageQuestion {
  image: string;
  localOnly: boolean;
}

export type RunningImage = Pick<ServiceSpec, "template" | "imageNodes" | "imagePlatforms" | "replicas">;

type Answer = ImageLookup & { node: Node };

/** A pin is a registry's `name@sha256:…`, or else a local image's id. */
export const isRegistryPin = (pinned: string): boolean => pinned.includes("@");

/** The images to look up for a change. `current` is the spec of the service that an `update` names. */
export function imagesOf(change: Change, current?: ServiceSpec, services: Service[] = []): ImageQuestion[] {
  const { request } = change;
  if (request.kind === "update" && request.image !== undefined && current) {
    return [{ image: request.image, localOnly: current.imageSource === "local" }];
  }
  const all = request.kind === "deploy" ? Object.values(request.spec.services) : specsToSpread(change, services);
  const specs = all.filter(({ template }) => !isShipped(template.pinnedImage));
  return [...new Set(specs.map(({ template }) => template.image))].map((image) => ({
    image,
    localOnly:
      request.kind === "restart" ||
      specs.every((spec) => spec.template.image !== image || spec.imageSource === "local"),
  }));
}

/** The host that the user builds on comes first, so its image wins over a stale one of the same name. */
function inAskingOrder(nodes: Node[]): Node[] {
  const rank = (node: Node): number => Number(node.role !== "manager") * 2 + Number(node.host === undefined);
  return nodes.toSorted((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
}

/** The nodes still to ask. One is enough for images in a registry. For other images, every node is asked. */
export function nodesToAsk(change: Change, images: ImageQuestion[], nodes: Node[]): Node[] {
  const ready = inAskingOrder(nodes.filter(({ state }) => state === "ready"));
  const hasAnswered = (node: Node): boolean => images.every(({ image }) => change.lookups[node.id]?.[image]);
  const answers = Object.values(change.lookups);
  if (images.every(({ image }) => answers.some((answer) => answer[image]?.found === "registry"))) return [];
  return ready.some(hasAnswered) ? ready.filter((node) => !hasAnswered(node)) : ready.slice(0, 1);
}

/** Whether to wait for a first node to get ready. Refuses the change once that has taken too long. */
export function awaitsAnyNode(change: Change, nodes: Node[], now: number): boolean {
  if (nodes.some(({ state }) => state === "ready")) return false;
  if (now < change.createdAt + NODE_TIMEOUT_MS) return true;
  throw nodes.length === 0 ? new RefusedError("no-nodes") : new RefusedError("no-node-answers");
}

/** Ties a spec to the exact image that its tag stands for now. `running` is what the service runs so far. */
export function pinImage(
  spec: ServiceSpec,
  running: RunningImage | undefined,
  change: Change,
  nodes: Node[],
  warnings: Set<string>,
): ServiceSpec {
  const { image } = spec.template;
  if (isShipped(spec.template.pinnedImage)) return { ...spec, imageNodes: undefined };
  const answers = inAskingOrder(nodes).flatMap((node): Answer[] => {
    const lookup = change.lookups[node.id]?.[image];
    return lookup ? [{ node, ...lookup }] : [];
  });
  const pinnedTo = (pinnedImage: string, imageNodes?: string[]): ServiceSpec => ({
    ...spec,
    imageNodes,
    imagePlatforms: isShipped(pinnedImage) ? running?.imagePlatforms : undefined,
    template: { ...spec.template, pinnedImage },
  });
  const pinnedBefore = running?.template.image === image ? running.template.pinnedImage : undefined;
  const nodesBefore = running?.imageNodes;

  const published = answers.find((answer) => answer.found === "registry");
  if (published) {
    // In the containerd store an id is the registry's digest, so a registry that is back changes only the pin's form.
    const isSameImage = pinnedBefore !== undefined && published.pinned.endsWith(`@${pinnedBefore}`);
    const isEverywhere = nodes.every(({ id }) => nodesBefore?.includes(id));
    return isSameImage && isEverywhere ? pinnedTo(pinnedBefore, nodesBefore) : pinnedTo(published.pinned);
  }

  const [problem] = answers.flatMap((answer) => (answer.found === "registry" ? [] : (answer.registry ?? [])));
  // Guarantee 11: a node's own tag may be older than what runs, so only the registry can say that the tag has moved.
  if (
    problem &&
    problem.kind !== "missing" &&
    spec.imageSource !== "local" &&
    pinnedBefore &&
    isRegistryPin(pinnedBefore)
  ) {
    warnings.add(`Keeping the ${image} that runs now, since a newer one could not be looked for: ${problem.what}.`);
    return pinnedTo(pinnedBefore, nodesBefore);
  }

  const copies = answers.filter((answer) => answer.found === "local");
  const [best] = copies;
  if (isShipped(pinnedBefore) && (!best || best.pinned === pinnedBefore)) {
    if (!best && change.request.kind === "deploy" && change.request.canShip)
      throw new RefusedError("images-wanted", { images: [image] });
    if (!best) warnings.add(`Keeping the ${image} that runs now, since no image of that name was found.`);
    return pinnedTo(pinnedBefore);
  }
  if (!best) throw notFound(image, answers);
  const others = copies.filter(
    ({ pinned, fingerprint }) => pinned !== best.pinned && (!fingerprint || fingerprint !== best.fingerprint),
  );
  const hasImage = (node: Node): boolean => {
    const answer = answers.find((one) => one.node === node);
    // A node that is away, or whose tag has moved on, still has the image that Baton keeps there.
    const hasKeptIt = best.pinned === pinnedBefore && nodesBefore?.includes(node.id) === true;
    return answer?.found === "local" ? hasKeptIt || !others.includes(answer) : hasKeptIt && !answer;
  };
  const nodesWithImage = inAskingOrder(nodes).filter(hasImage);
  const lacking = answers.map(({ node }) => node).filter((node) => !hasImage(node));
  if (problem) refuseFewerNodes(spec, running, problem, lacking);

  if (best.note) warnings.add(best.note);
  if (nodesWithImage.length < nodes.length) {
    const apart = others.map(({ node }) => node).filter((node) => !hasImage(node));
    const aside = apart.length > 0 ? ` (another build of it is on ${namesOf(apart)})` : "";
    warnings.add(
      `${image} is in no registry, so it runs only on ${namesOf(nodesWithImage)}${aside}. Push it to a registry to use every node.`,
    );
  }
  return pinnedTo(best.pinned, nodesWithImage.map(({ id }) => id).toSorted());
}

/** Pins each item's image. A refusal names every image that is missing, so that a client can ship them all at once. */
export function pinEach<Item, Pinned>(items: Item[], pin: (item: Item) => Pinned): Pinned[] {
  const misses: RefusedError[] = [];
  const pinned = items.flatMap((item) => {
    try {
      return [pin(item)];
    } catch (error) {
      if (!(error instanceof RefusedError && error.refusal.details?.images)) throw error;
      misses.push(error);
      return [];
    }
  });
  const first = misses.find(({ refusal }) => refusal.details!.code === "image-not-found") ?? misses[0];
  if (!first) return pinned;
  first.refusal.details!.images = [...new Set(misses.flatMap(({ refusal }) => refusal.details!.images!))];
  throw first;
}

const namesOf = (nodes: Node[]): string => nodes.map(({ name }) => name).join(", ");

function notFound(image: string, answers: Answer[]): RefusedError {
  const misses = answers.filter((answer) => answer.found === "nowhere");
  const cause = (misses.find(({ registry }) => registry) ?? misses[0])?.message;
  return new RefusedError("image-not-found", { image, cause, images: [image] });
}

/** Refuses a deploy that, during a registry outage, would move all tasks to the few nodes that have the image. */
function refuseFewerNodes(
  { template: { image }, mode, replicas, autoscale, placement }: ServiceSpec,
  running: RunningImage | undefined,
  problem: RegistryProblem,
  lacking: Node[],
): void {
  // The name of a local build also reads as one on Docker Hub, which denies it, or is out of reach with no internet.
  const namesRegistry = registryOf(image) !== "docker.io";
  const isOutage =
    (problem.kind === "unavailable" && (running !== undefined || namesRegistry)) ||
    (problem.kind === "denied" && running !== undefined && namesRegistry);
  const isSingle = mode === "replicated" && (autoscale?.max ?? replicas ?? running?.replicas ?? 1) <= 1;
  const lost = lacking.filter(
    (node) =>
      node.availability === "active" &&
      !unmetConstraint(node, placement.constraints) &&
      (running?.imageNodes?.includes(node.id) ?? true),
  );
  if (!isOutage || isSingle || lost.length === 0) return;
  throw new RefusedError("image-not-pullable", { image, nodes: namesOf(lost), cause: problem.what });
}
