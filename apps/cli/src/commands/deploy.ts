import type { Client, DeployRequest, PlanEntry } from "@baton/api/client";
import type { StackSpec } from "@baton/core";
import { type Command, Option } from "commander";
import { apiUrl, connect } from "../api/connect.ts";
import { asCliError } from "../api/failures.ts";
import { CliError, MissingImagesError } from "../cli-error.ts";
import { registryCredentials } from "../credentials/index.ts";
import { follow, runChanges, submit } from "../progress/follow.ts";
import { printPlan } from "../progress/plan.ts";
import { addWaitOptions, type WaitOptions } from "../progress/waiting.ts";
import { addressesOf, hostOfApi } from "../project/addresses.ts";
import type { Delivery } from "../project/delivery.ts";
import { addFileOptions, type FileOptions, readStack } from "../stack-files.ts";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJson, warn } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";
import { parseLifetime, parseName, withExamples } from "./usage.ts";

interface StackOptions extends FileOptions {
  prune?: boolean;
  build?: boolean;
  /** In seconds. */
  expires?: number | "never";
}

function addStackOptions(command: Command): Command {
  addFileOptions(command.argument("<stack>", "the stack's name", parseName));
  return command
    .option("--prune", "remove the services that the file lacks, once the release has succeeded")
    .option("--build", "also build the services that have both build and image")
    .option("--no-build", "build nothing, and use the images that this machine has")
    .addOption(new Option("--with-registry-auth", "as for Docker; Baton always sends registry logins").hideHelp())
    .addOption(new Option("--resolve-image <when>", "as for Docker").choices(["always"]).hideHelp());
}

/** Sends the stack as a deploy or a plan. `canShip` asks the server to name the images that it finds nowhere. */
type Send<Result> = (client: Client, request: DeployRequest, canShip: true | undefined) => Promise<Result>;

/** Builds and ships what the files call for, and sends the stack. If images are found nowhere, it supplies them and sends again. */
async function deliver<Result>(
  stack: string,
  options: StackOptions,
  isPlan: boolean,
  send: Send<Result>,
): Promise<{ result: Result; spec: StackSpec; notes: Delivery["notes"] }> {
  // It would deploy the default file as a second stack of that name.
  if (!options.composeFile && /\.ya?ml$/i.test(stack))
    throw new CliError(`${stack} stands where the stack's name goes. Give the file as: -c ${stack} STACK`, 2);
  const files = await readStack(stack, options, process.env);
  for (const warning of files.warnings) warn(warning);
  if (options.build && files.buildProblem) throw new CliError(files.buildProblem, 2);
  const client = connect();
  const images = Object.values(files.spec.services).map(({ template }) => template.image);
  const credentials = await registryCredentials(images, process.env);

  // Most deploys ship nothing, and should not pay for loading the code.
  const newDelivery = async (): Promise<Delivery> =>
    new (await import("../project/delivery.ts")).Delivery(client, stack, files, { build: options.build, isPlan });
  let delivery = files.builds.length + files.projectPaths.size > 0 ? await newDelivery() : undefined;
  await delivery?.begin();
  const expiresInSeconds = options.expires === "never" ? null : options.expires;
  const attempt = (canShip?: true): Promise<Result> =>
    send(client, { spec: (delivery ?? files).spec, prune: options.prune, credentials, expiresInSeconds }, canShip);
  const result = await attempt(true).catch(async (error: unknown) => {
    const missing = asCliError(error);
    if (!(missing instanceof MissingImagesError)) throw error;
    if (files.buildProblem && options.build !== false)
      throw new CliError(`${missing.message}\nNo image can be built:\n${files.buildProblem}`, 2);
    delivery ??= await newDelivery();
    const supplied = await delivery.supply(missing.images);
    if (supplied.length === 0 && !missing.canKeepAll) throw error;
    // The registry may only have refused an expired login, and this machine's image may be an old one.
    const wasInNoRegistry = Object.values(files.spec.services).some(
      ({ template, imageSource }) => imageSource !== "local" && supplied.includes(template.image),
    );
    if (wasInNoRegistry && !missing.canKeepAll)
      warn(`Taking ${supplied.join(", ")} from this machine. ${missing.message}`);
    return attempt();
  });
  return { result, spec: files.spec, notes: delivery?.notes ?? [] };
}

function printDeployPlan(stack: string, plan: PlanEntry[], notes: Delivery["notes"]): void {
  if (notes.length > 0) print("First, a deploy:", "bold");
  for (const { text } of notes) print(`  ${oneLine(text)}`);
  const built = notes.flatMap(({ services, isBuild }) => (isBuild ? services : []));
  const awaitsBuild = plan.some(
    ({ action, service }) => action === "keep" && built.includes(service.slice(stack.length + 1)),
  );
  const ifBuilt = awaitsBuild ? "Left as they are, unless a build gives a new image:" : undefined;
  printPlan(plan, {
    changing: "A deploy would:",
    kept: ifBuilt,
    nothing: ifBuilt ?? `${stack} is up to date: a deploy would change nothing.`,
  });
}

export function addDeployCommand(program: Command): void {
  const command = program
    .command("deploy")
    .description("deploy a stack from Compose files, and wait until it is ready")
    .option("--expires <duration>", "remove the stack this long after its last deploy, such as 3d, or never", (text) =>
      text === "never" ? text : parseLifetime(text),
    );
  addWaitOptions(addStackOptions(command)).action(async (stack: string, options: StackOptions & WaitOptions) => {
    const { spec } = await deliver(stack, options, false, (client, request, canShip) =>
      runChanges(client, options, (submitting) => client.deploy(stack, request, { ...submitting, canShip })),
    );
    if (!options.detach) for (const line of addressesOf(stack, spec, await hostOfApi(apiUrl(process.env)))) print(line);
  });
  withExamples(
    command,
    "deploy shop",
    "deploy -c compose.yaml -c production.yaml --prune shop",
    "deploy --expires 3d pr-42",
  );
}

export function addPlanCommand(program: Command): void {
  const command = program.command("plan").description("show what a deploy would change, and change nothing");
  addFormatOption(addStackOptions(command)).action(async (stack: string, options: StackOptions & FormatOptions) => {
    const { result, notes } = await deliver(stack, options, true, async (client, request, canShip) => {
      const change = await submit((submitting) => client.plan(stack, request, { ...submitting, canShip }));
      return follow(client, change, { detach: true });
    });
    const { plan } = result;
    if (!plan) throw new CliError("No worker is running to make the plan. Start one with: baton serve worker", 1);
    const notesOn = (service: string): string[] =>
      notes.flatMap(({ services, text }) => (services.includes(service.slice(stack.length + 1)) ? text : []));
    if (options.format === "json")
      printJson(plan.map((entry) => ({ ...entry, details: [...notesOn(entry.service), ...entry.details] })));
    else printDeployPlan(stack, plan, notes);
  });
  withExamples(command, "plan shop", "plan -c production.yaml --prune --format json shop");
}
