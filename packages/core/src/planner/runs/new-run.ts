import { isPrivateRun, type Run, RUN_SLOT } from "../../model/run.ts";
import type { RunTask, Version } from "../../model/task.ts";
import type { Template } from "../../model/template.ts";
import { claimsByNode, sumClaims } from "../../placement/claims.ts";
import { place } from "../../placement/place.ts";
import type { PassView } from "../pass.ts";
import { newTaskRejection } from "../replacement/filters.ts";
import { versionFor } from "../replacement/new-task.ts";

/** What `baton run` may change of the service's container. */
export interface RunOverrides extends Pick<Template, "command" | "entrypoint"> {
  environment?: Record<string, string>;
  user?: string;
  workingDir?: string;
}

/** Leaves out what belongs to serving, and what the service's own tasks hold and cannot share. */
function templateOfRun({ template }: Version, run: Omit<Run, "slot">, overrides: RunOverrides): Template {
  const { command, entrypoint, environment, user, workingDir } = overrides;
  const { options } = template;
  const { client, hasOwnCommand } = run;
  const keepsIdentity = template.scheduled && !hasOwnCommand;
  return {
    ...template,
    // As in Docker, another entrypoint drops the command that was meant for the old one.
    command: entrypoint ? command : (command ?? template.command),
    entrypoint: entrypoint ?? template.entrypoint,
    environment: { ...template.environment, ...environment },
    // The image's check is for its server, and would call any other command unhealthy.
    healthcheck: { test: ["NONE"] },
    ready: undefined,
    pausable: undefined,
    routedPorts: [],
    hostPorts: [],
    networks: template.networks.map((network) => (keepsIdentity ? network : { ...network, address: undefined })),
    ...(hasOwnCommand && { postStart: undefined, preStop: undefined, reservations: {} }),
    options: {
      ...options,
      user: user ?? options.user,
      workingDir: workingDir ?? options.workingDir,
      // Docker's DNS answers for a container's host name too.
      ...(!keepsIdentity && { hostname: undefined, macAddress: undefined }),
      ...(client && { tty: client.terminal !== undefined, stdinOpen: client.stdin }),
      ...(isPrivateRun(run) && { logging: { driver: "none" } }),
    },
  };
}

/** An exclusive run that hangs would keep the services that it names down for ever. */
const timeoutOf = ({ spec }: PassView): number | undefined =>
  spec.schedule?.timeoutMs ?? (spec.exclusive && spec.progressDeadlineMs);

function slotsToBorrow({ slots, spec, input }: PassView): string[] {
  if (slots.size > 0) return [...slots.keys()];
  return spec.mode === "global" ? input.nodes.map(({ id }) => id) : ["1"];
}

/** Places a run where one of the service's slots could have a task, or says why each node is rejected. */
export function newRun(
  pass: PassView,
  id: string,
  run: Omit<Run, "slot">,
  overrides: RunOverrides = {},
): RunTask | { rejections: string[] } {
  const { service, nodes, claims } = pass.input;
  const own = claimsByNode([...pass.tasksBySlot.values(), ...pass.runs.map((task) => [task])], !pass.startsFirst);
  const others = sumClaims(claims);
  let rejections: string[] | undefined;
  for (const slot of slotsToBorrow(pass)) {
    const [neighbour] = pass.wantedIn(slot);
    const version = versionFor(pass, slot, neighbour);
    const template = templateOfRun(version, run, overrides);
    const placed = place({
      template,
      placement: { ...pass.spec.placement, maxPerNode: undefined },
      nodes: pass.spec.mode === "global" ? nodes.filter((node) => node.id === slot) : nodes,
      filter: (node) => newTaskRejection(pass, slot, template, node),
      own,
      others,
      // That node has the image, and on a bridge network it is the only one from which the slot's task is reached.
      stay: neighbour?.node,
    });
    if ("rejections" in placed) {
      rejections ??= placed.rejections;
      continue;
    }
    return {
      id,
      stack: service.stack,
      service: service.name,
      slot: RUN_SLOT,
      node: placed.node.id,
      ...version,
      template,
      job: true,
      ingress: { ports: [], routes: [] },
      wiring: { movesNames: false },
      monitorMs: 0,
      createdAt: pass.now,
      desired: "prepared",
      state: "pending",
      run: { ...run, slot, timeoutMs: run.hasOwnCommand ? undefined : timeoutOf(pass) },
    };
  }
  return { rejections: rejections ?? [] };
}
