// `restart --spread`. An image that is in no registry runs only on the nodes that had it at its deploy, so the nodes
// that were added since are asked whether they have it too.
import type { Service } from "../model/service.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Change } from "../model/stack.ts";
import { unmetConstraint } from "../placement/constraints.ts";
import { specRejection } from "../planner/replacement/filters.ts";
import type { StackPass } from "./stack-pass.ts";

/** After this long the restart goes on with the answers that it has. */
const ANSWER_TIMEOUT_MS = 30_000;

/** The specs of a spreading stack that only some nodes have the image of. */
export function specsToSpread({ stack, request }: Change, services: Service[]): ServiceSpec[] {
  if (request.kind !== "restart" || !request.spread) return [];
  return services.flatMap(({ target, ...service }) =>
    service.stack === stack && target.spec.imageNodes ? target.spec : [],
  );
}

export function nodesToAskForSpread({ input, now }: StackPass, change: Change): string[] {
  const specs = now < change.createdAt + ANSWER_TIMEOUT_MS ? specsToSpread(change, input.services) : [];
  return input.nodes.flatMap(({ id, state }) => {
    const hasAnswered = Object.keys(change.lookups[id] ?? {}).length > 0;
    return state === "ready" && !hasAnswered && specs.some(({ imageNodes }) => !imageNodes!.includes(id)) ? id : [];
  });
}

/** Lets a service run on the nodes that have answered that they have its very image, also after a rollback to it. */
export function addImageNodes(pass: StackPass, short: string, lookups: Change["lookups"]): void {
  const { spec } = pass.services.get(short)!.target;
  const { image, pinnedImage } = spec.template;
  const found = Object.keys(lookups).filter((id) => {
    const answer = lookups[id]![image];
    return answer?.found === "local" && answer.pinned === pinnedImage;
  });
  if (!spec.imageNodes || found.length === 0) return;
  const imageNodes = [...new Set([...spec.imageNodes, ...found])].toSorted();
  pass.amend(short, { spec: { ...spec, imageNodes } });
  for (const release of pass.releases.values()) {
    const recorded = release.services[short];
    if (recorded?.imageNodes && recorded.template.pinnedImage === pinnedImage)
      pass.revise(release, { services: { ...release.services, [short]: { ...recorded, imageNodes } } });
  }
}

/** Why a service will not be spread over all the nodes that its constraints allow. */
export function spreadWarnings(pass: StackPass, short: string): string[] {
  const { name, target } = pass.services.get(short)!;
  const { nodes, pins } = pass.input;
  if (nodes.length < 2) return [];
  if (pins?.some(({ service }) => service === name)) return [`${name} stays where its data is.`];
  if (target.group) return [`${name} stays on the node of its bridge network. To spread it: baton network enable`];
  return nodes.flatMap((node) => {
    const rejection = !unmetConstraint(node, target.spec.placement.constraints) && specRejection(target, node);
    return rejection ? `${name} is not spread to ${node.name}: that node ${rejection}.` : [];
  });
}
