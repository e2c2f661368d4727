import { mayHaveVip } from "../calls/eligibility.ts";
import { hasIngress, type ServiceSpec } from "../model/spec.ts";
import type { Template } from "../model/template.ts";
import { writesData } from "../placement/data.ts";

function autoscaleProblem({ autoscale, mode, job }: ServiceSpec, hasTraffic: boolean): string | undefined {
  if (!autoscale) return undefined;
  if (mode === "global" || job) return "is for a replicated service, not for a global one or a job";
  if (hasTraffic) return undefined;
  if (!autoscale.cpu) return "has nothing to measure: give the service a port or a route, or set cpu";
  return autoscale.min === 0
    ? "needs a min of 1 or more, since with no port or route nothing could wake the service"
    : undefined;
}

function canaryProblem(
  { canary, mode, job, template, onNodeLoss }: ServiceSpec,
  hasTraffic: boolean,
): string | undefined {
  if (!canary) return undefined;
  if (mode === "global" || job) return "is for a replicated service, not for a global one or a job";
  if (!hasTraffic) return "has no traffic to judge by: give the service a port or a route";
  const obstacles: [boolean, string][] = [
    [writesData(template), "a writable volume"],
    [template.hostPorts.length > 0 || template.options.networkMode === "host", "a host port"],
    [template.networks.some(({ address }) => address), "a fixed address"],
    [onNodeLoss === "wait", "on_node_loss: wait"],
  ];
  const obstacle = obstacles.find(([applies]) => applies)?.[1];
  return obstacle && `runs extra containers, which ${obstacle} rules out. Remove one or the other`;
}

/** Why a service cannot have its `autoscale` or `canary`. The message continues a sentence that begins with the key. */
export function scalingProblem(
  spec: ServiceSpec,
  mayBeCalled: boolean,
): { key: "autoscale" | "canary"; message: string } | undefined {
  const hasTraffic = hasIngress(spec) || (mayBeCalled && mayHaveVip(spec, spec.replicas ?? 1));
  const [autoscale, canary] = [autoscaleProblem(spec, hasTraffic), canaryProblem(spec, hasTraffic)];
  if (autoscale) return { key: "autoscale", message: autoscale };
  return canary === undefined ? undefined : { key: "canary", message: canary };
}

const wordsOf = new WeakMap<Template, string[]>();

/** Whether its environment or command has one of these names, as it is or after `tasks.`. */
export function mentionsHost(template: Template, names: string[]): boolean {
  const { environment, command = [], entrypoint = [] } = template;
  if (!wordsOf.has(template)) {
    const texts = [...Object.values(environment), ...command, ...entrypoint];
    wordsOf.set(
      template,
      texts.flatMap((text) => text.split(/[^\w.-]+/)),
    );
  }
  return wordsOf.get(template)!.some((word) => names.includes(word) || names.includes(word.replace(/^tasks\./, "")));
}
