import { ApiError, type Client, type Service, type Task } from "@baton/api/client";
import { plural } from "@baton/core/words";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { describeReplicas, describeState, shortImage } from "../progress/describe.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { printNote } from "../terminal/output.ts";
import { oneLine, shorten } from "../terminal/text.ts";
import { ago, span } from "../terminal/time.ts";
import { servicesNamed } from "./names.ts";
import { addReleasesCommand } from "./releases.ts";
import { parseName, withExamples } from "./usage.ts";
import { printSchedules } from "../progress/runs.ts";

const MAX_MESSAGE_LENGTH = 100;
const NOTHING_DEPLOYED = "Nothing is deployed. Deploy a stack with: baton deploy -c FILE STACK";

function describePorts({ ports, routes }: Service): string {
  const opened = ports.map(({ hostIp, published = "any", target, protocol, mode }) => {
    const kind = `${protocol === "tcp" ? "" : `/${protocol}`}${mode === "host" ? " (host)" : ""}`;
    return `${hostIp ? `${hostIp}:` : ""}${published}->${target}${kind}`;
  });
  const routed = routes.map(
    ({ tls, host = "*", path, target }) => `${tls ? "https" : "http"}://${host}${path}->${target}`,
  );
  return [...opened, ...routed].join(", ");
}

/** What the ready tasks have, then what the service is changing to: `1->2`. */
function describeVersions(
  service: Service,
  partOf: (version: Pick<Service, "release" | "image">) => string | number,
): string {
  return [...new Set([...(service.outdated ?? []), service].map(partOf))].join("->");
}

/** Scripts read the status to the end of the line, so the restarts get no column after it. */
function describeStatus({ message, restarts }: Task, isShortened: boolean): string {
  const status = isShortened ? shorten(oneLine(message), MAX_MESSAGE_LENGTH) : message;
  return restarts ? `${status} (${plural(restarts, "restart")})` : status;
}

const describeExpiry = ({ expiresAt }: Service): string =>
  expiresAt ? `in ${span(Date.parse(expiresAt) - Date.now())}` : "";

/** A table has no room for what is wrong with a stack, or for the way out. */
async function troublesOf(client: Client, only: string | undefined): Promise<string[]> {
  const troubles = (await client.stacks()).flatMap(({ name, health }) =>
    health?.reason && health.level !== "idle" && name === (only ?? name)
      ? `${name} (${health.label}): ${health.reason}`
      : [],
  );
  if (only !== undefined) return troubles;
  const nodes = await client.nodes().catch((error: unknown) => {
    // A deploy token may not see nodes.
    if (error instanceof ApiError && error.problem.code === "forbidden") return [];
    throw error;
  });
  return [...troubles, ...nodes.flatMap(({ problem }) => problem ?? [])];
}

async function tasksNamed(
  client: Client,
  name: string | undefined,
  services: Service[],
  history: boolean | undefined,
): Promise<Task[]> {
  if (name === undefined) return client.tasks({ history });
  const isStack = services.some(({ stack }) => stack === name);
  return isStack ? client.tasks({ stack: name, history }) : client.serviceTasks(name, { history });
}

function addListCommand(program: Command): void {
  const command = program
    .command("ls")
    .description("list the services")
    .argument("[stack]", "only this stack's", parseName);
  addFormatOption(command).action(async (stack: string | undefined, options: FormatOptions) => {
    const client = connect();
    const services = await client.services({ stack });
    const troubles = options.format === "text" ? await troublesOf(client, stack) : [];
    printList(services, options, {
      empty: troubles.length > 0 ? "No service is on record." : NOTHING_DEPLOYED,
      columns: {
        STACK: (service) => service.stack,
        SERVICE: ({ name }) => name,
        MODE: ({ mode }) => mode,
        REPLICAS: describeReplicas,
        STATE: describeState,
        IMAGE: (service) => describeVersions(service, ({ image }) => shortImage(image)),
        // An empty cell would make a script that splits on spaces take the next one for the ports.
        PORTS: (service) => describePorts(service) || "-",
        RELEASE: (service) => describeVersions(service, ({ release }) => release),
        RESTARTS: ({ restarts }) => restarts ?? "",
        ...(services.some(({ expiresAt }) => expiresAt) && { EXPIRES: describeExpiry }),
      },
    });
    for (const trouble of troubles) printNote(`\n${oneLine(trouble)}`);
  });
  withExamples(command, "ls", "ls shop --format json");
}

function addTasksCommand(program: Command): void {
  const command = program
    .command("ps")
    .description("list the tasks")
    .argument("[stack|service]", "only this stack's or service's", parseName)
    .option("-a, --all", "add each service's last removed tasks")
    .option("--no-trunc", "print each status in full");
  addFormatOption(command).action(
    async (name: string | undefined, options: FormatOptions & { all?: boolean; trunc: boolean }) => {
      const client = connect();
      const all = await client.services();
      const services = name === undefined ? all : servicesNamed(name, all);
      printList(await tasksNamed(client, name, services, options.all), options, {
        empty: options.all ? "There are no tasks." : "There are no tasks. To see removed ones, add --all.",
        columns: {
          ID: ({ id }) => id,
          TASK: ({ service, slot }) => `${service}.${slot}`,
          NODE: ({ node }) => node,
          RELEASE: ({ release }) => release,
          IMAGE: ({ image }) => shortImage(image),
          CREATED: ({ createdAt }) => ago(createdAt),
          STATUS: (task) => describeStatus(task, options.trunc),
        },
      });
      if (options.format === "text") await printSchedules(client, services);
    },
  );
  withExamples(command, "ps shop", "ps --all shop_web");
}

export const listingCommands = [addListCommand, addTasksCommand, addReleasesCommand];
