import type { Service } from "../schema/service.ts";
import type { ServiceContext } from "./context.ts";
import { type ServiceInput, setVariables } from "./service.ts";

type Step = NonNullable<Service["pre_start"]>[number];

/** A step inherits its service's settings and placement, but not its ports, aliases or addresses. */
function jobOf(step: Step, owner: ServiceInput, dependsOn: ServiceInput["dependsOn"]): ServiceInput {
  const { image, environment, mounts, files, networks, limits, options } = owner.template;
  const sameImage = !step.image || step.image === image;
  return {
    template: {
      image: step.image || image,
      command: step.command ?? undefined,
      environment: { ...environment, ...setVariables(step.environment) },
      healthcheck: { test: ["NONE"] },
      mounts,
      files,
      networks: networks?.map((network) => ({ ...network, aliases: [], address: undefined })),
      limits,
      options: {
        ...options,
        user: step.user || (step.image ? undefined : options?.user),
        workingDir: step.working_dir || options?.workingDir,
        privileged: step.privileged || undefined,
        macAddress: undefined,
      },
    },
    job: true,
    replicas: owner.replicas === 0 ? 0 : 1,
    imageSource: sameImage ? owner.imageSource : "any",
    placement: { constraints: owner.placement?.constraints },
    restart: { condition: "none" },
    dependsOn,
    progressDeadlineMs: owner.progressDeadlineMs,
  };
}

/** A service and a job for each of its `pre_start` steps, each waiting for the one before. */
export function withPreStart(
  { project, name, service, report }: ServiceContext,
  owner: ServiceInput,
): [string, ServiceInput][] {
  let previous: ServiceInput["dependsOn"] = {};
  const jobs = (service.pre_start ?? []).map((step, i): [string, ServiceInput] => {
    const here = report.at("pre_start", i);
    const jobName = `${name}.pre-start-${i + 1}`;
    if (Object.hasOwn(project.model.services, jobName))
      here.error(`this step needs the name of the service ${jobName}; rename that`);
    if (!step.command?.length && !step.image) here.error('expected a "command" or an "image"');
    if (owner.template.mounts?.some((mount) => mount.type === "volume" && !mount.source))
      here.warn("a step does not share the service's anonymous volumes; give them names");
    if (
      owner.template.mounts?.some((mount) => "source" in mount && /\{\{.*\.(Service|Task)\./.test(mount.source ?? ""))
    )
      here.warn("a step fills in a volume's {{...}} for itself, so it does not share that volume with the service");
    const job = jobOf(step, owner, { ...owner.dependsOn, ...previous });
    project.budget.spendOnCopy(job, here);
    previous = { [jobName]: "completed" };
    return [jobName, job];
  });
  return [...jobs, [name, { ...owner, dependsOn: { ...owner.dependsOn, ...previous } }]];
}
