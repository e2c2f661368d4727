import {
  canonical,
  exclusiveProblem,
  limits,
  scalingProblem,
  scheduleProblem,
  ServiceSpec,
  ShortName,
  type StackSpec,
} from "@baton/core";
import type { Project } from "../load/load-project.ts";
import type { Report } from "../problems.ts";
import { sortedEntries } from "../records.ts";
import type { Service } from "../schema/service.ts";
import { suggestion } from "../text/suggest.ts";
import type { ServiceContext } from "./context.ts";
import { builtInNetwork } from "./networks.ts";
import { ingressPortsOf } from "./ports.ts";
import { withPreStart } from "./pre-start.ts";
import { type ServiceInput, serviceOf } from "./service.ts";
import { reportUnsupported } from "./unsupported.ts";

function contextOf(project: Project, name: string, service: Service): ServiceContext {
  const context = { project, name, service, report: project.report.at("services", name) };
  const mode = builtInNetwork(context);
  return mode ? { ...context, service: { ...service, networks: undefined, network_mode: mode } } : context;
}

/** Validates the result against Baton's own schema, which has limits that Compose lacks. */
function checked(name: string, input: ServiceInput, { report, project }: ServiceContext): [string, ServiceSpec][] {
  for (const { message } of ShortName.safeParse(name).error?.issues ?? []) report.error(`as a name, ${message}`);
  const { data, error } = ServiceSpec.safeParse(input);
  for (const { path, message } of error?.issues ?? []) report.error(`${path.join(".")}: ${message}`);
  // A network with a name of its own may be shared with another stack.
  const mayBeCalled =
    Object.keys(project.model.services ?? {}).length > 1 ||
    Object.values(project.model.networks ?? {}).some((network) => network?.external || network?.name);
  const problem = data && scalingProblem(data, mayBeCalled);
  if (problem) report.at("x-baton", problem.key).error(problem.message);
  return data ? [[name, data]] : [];
}

function reportExclusive(specs: StackSpec["services"], name: string, report: Report): void {
  const problem = exclusiveProblem(specs, name);
  if (!problem) return;
  const { index, message, unknownName } = problem;
  const advice = unknownName === undefined ? "" : suggestion(unknownName, Object.keys(specs));
  (index === undefined ? report : report.at(index)).error(`it ${message}${advice}`);
}

/** What Baton runs for a project. Throws a `ComposeError` if it cannot; warnings go to the project's report. */
export function toStackSpec(project: Project): StackSpec {
  const { model, report } = project;
  const declared = sortedEntries(model.services);
  const count = declared.reduce((sum, [, service]) => sum + 1 + (service.pre_start?.length ?? 0), 0);
  if (count === 0) report.at("services").fail("there is no service to deploy; one with profiles needs --profile");
  if (count > limits.servicesPerStack)
    report
      .at("services")
      .fail(`${count} services and pre_start steps are more than the limit of ${limits.servicesPerStack}`);

  reportUnsupported(model, report);
  const contexts = declared.map(([name, service]) => contextOf(project, name, service));
  const ports = ingressPortsOf(contexts);
  const inputs = contexts.map((context) => ({
    context,
    jobs: withPreStart(context, serviceOf(context, ports.get(context.name) ?? [])),
  }));
  report.stopOnErrors();
  const services = inputs.flatMap(({ context, jobs }) =>
    jobs.flatMap(([name, input]) => checked(name, input, context)),
  );
  const specs = Object.fromEntries(services);
  for (const [name] of services) {
    const problem = scheduleProblem(specs, name);
    if (problem) report.at("services", name, "x-baton", "schedule").error(problem);
    reportExclusive(specs, name, report.at("services", name, "x-baton", "exclusive"));
  }
  report.stopOnErrors();
  // Sorted keys and no undefined ones, so that equal stacks give the same JSON.
  return JSON.parse(canonical({ services: specs })) as StackSpec;
}
