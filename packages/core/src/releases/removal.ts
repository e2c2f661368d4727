import { ServiceSpec } from "../model/spec.ts";
import { shortNameOf } from "../model/task.ts";
import type { StackPass } from "./stack-pass.ts";

/** Every service that has containers or could have, also those known only from their labels. */
export const presentServices = (pass: StackPass): string[] => [
  ...new Set([...pass.services.keys(), ...pass.orphans.map(shortNameOf)]),
];

export function removeService(pass: StackPass, short: string): void {
  const service = pass.services.get(short);
  if (service?.target.removing && !pass.isServiceOnHold(short)) return;
  if (service) return pass.retarget(short, { ...service.target, paused: undefined, removing: true });

  const orphan = pass.orphans.find((task) => shortNameOf(task) === short);
  if (!orphan) return;
  const { template, ingress, release, revision } = orphan;
  const spec = { ...ServiceSpec.parse({ template: { image: template.image } }), template, ingress };
  pass.retarget(short, {
    kind: "update",
    release,
    spec,
    revision,
    replicas: 0,
    config: spec.update,
    hasPeers: false,
    removing: true,
  });
}

export function beginRemoval(pass: StackPass): void {
  pass.supersede("the stack is being removed.");
  const { name, input } = pass;
  if (!pass.stack?.removing) pass.announce(`${name} is being removed.`);
  pass.stack = { name, release: 0, credentials: {}, ...pass.stack, generation: input.generation, removing: true };
}

/** Services go first, then networks, then the stack's own records. Volumes and pins stay. */
export function advanceRemoval(pass: StackPass): void {
  const { stack, input } = pass;
  if (!stack) return;
  for (const short of presentServices(pass)) removeService(pass, short);
  if (pass.services.size > 0) return;

  const ready = input.nodes.filter(({ state }) => state === "ready").map(({ id }) => id);
  const clearing = (stack.clearing ?? ready).filter((node) => ready.includes(node));
  pass.stack = clearing.length > 0 ? { ...stack, clearing } : undefined;
  if (pass.stack) return;
  pass.releases.clear();
  pass.announce(`${pass.name} is removed.`);
}
