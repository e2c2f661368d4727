// Guarantee 7 after `restore`: a backup may be older than what runs, so a stack resumes only if that restarts nothing.
import type { Service } from "../model/service.ts";
import { isStopped } from "../model/suspension.ts";
import type { Task } from "../model/task.ts";
import { unmetConstraint } from "../placement/constraints.ts";
import { renewedExpiry } from "../releases/expiry.ts";
import type { StackPass } from "../releases/stack-pass.ts";
import { isResynced } from "./marks.ts";

const slotsOf = (tasks: Task[]): number => new Set(tasks.map(({ slot }) => slot)).size;

function differenceIn(pass: StackPass, service: Service, found: Task[]): string | undefined {
  const { name, target, status } = service;
  const { spec, replicas, revision } = target;
  const { nodes } = pass.input;
  const other = found.find((task) => task.revision !== revision);
  if (other) return `${name} runs release ${other.release}, where the backup has release ${target.release}`;
  const misplaced = nodes.find(
    (node) =>
      found.some((task) => task.node === node.id) &&
      (node.availability === "drain" || unmetConstraint(node, spec.placement.constraints)),
  );
  if (misplaced) return `${name} runs on ${misplaced.name}, which is drained or does not meet its constraints`;

  // The services that it names must not start beside it, and the backup does not say that they are suspended.
  if (spec.exclusive && found.length > 0) return `${name}, which is exclusive, may be running`;
  if (isStopped(service))
    return found.length > 0 ? `${name} has containers, where the backup has it stopped` : undefined;

  const needsNone = (spec.mode === "replicated" && replicas === 0) || spec.autoscale?.min === 0 || status?.completed;
  if (found.length === 0 && !needsNone) return `no container of ${name} was found`;
  const lost = nodes.find(({ state }) => state === "lost");
  const mayBeThere = lost && spec.mode === "replicated" && !needsNone && slotsOf(found) < replicas;
  return mayBeThere ? `${name} may have tasks on ${lost.name}, which does not answer` : undefined;
}

function differenceOf(pass: StackPass): string | undefined {
  const { stack, newest } = pass;
  const services = [...pass.services];
  const isUnsettled = newest?.state === "rolling" || newest?.state === "rolling-back";
  if (stack!.removing || isUnsettled || services.some(([, { target }]) => target.removing)) {
    return "the backup was made in the middle of a change";
  }
  const unknown = pass.orphans.find((task) => !services.some(([, { name }]) => name === task.service));
  if (unknown) return `${unknown.service} runs, and is not in the backup`;
  return services.map(([short, service]) => differenceIn(pass, service, pass.orphansOf(short))).find(Boolean);
}

/** A count that changed since the backup is taken from what runs. */
function resume(pass: StackPass, short: string, service: Service): void {
  const { target, scaling, status } = service;
  const found = slotsOf(pass.orphansOf(short));
  const resumed: Service = { ...service, generation: pass.input.generation, restart: undefined, turn: undefined };
  if (isStopped(service)) return void pass.services.set(short, resumed);
  if (scaling) {
    resumed.scaling = { replicas: found || 1, asleep: found === 0 || undefined, proven: scaling.proven };
  } else if (target.spec.mode === "replicated" && !target.spec.job && !status?.completed && found > 0) {
    resumed.target = { ...target, replicas: found };
    for (const release of new Set([pass.newest, pass.lastGood])) {
      if (release && Object.hasOwn(release.replicas, short) && found !== target.replicas)
        pass.revise(release, { replicas: { ...release.replicas, [short]: found } });
    }
  }
  // The containers bring their own slots.
  resumed.slots = Object.fromEntries(Object.entries(service.slots).filter(([, { finished }]) => finished));
  pass.services.set(short, resumed);
}

/** Once every node has listed its containers or is lost, a restored stack resumes or is left on hold. */
export function resumeRestored(pass: StackPass): void {
  const { stack, input } = pass;
  if (stack?.restored?.state !== "comparing") return;
  if (input.nodes.some((node) => node.state !== "lost" && !isResynced(node, input.generation))) return;

  const reason = differenceOf(pass);
  if (reason) {
    pass.stack = { ...stack, restored: { state: "held", reason } };
    return pass.announce(`${pass.name} was restored, and is on hold: ${reason}.`);
  }
  for (const [short, service] of pass.services) resume(pass, short, service);
  pass.stack = { ...stack, generation: input.generation, restored: undefined, expiry: renewedExpiry(pass) };
  pass.announce(`${pass.name} was restored, and has adopted its containers.`);
}
