import type { Client, DeployRequest, PlanEntry } from "@baton/api/client";
import { type Command, Option } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { registryCredentials } from "../credentials/index.ts";
import { follow, runChanges, submit } from "../progress/follow.ts";
import { addWaitOptions, type WaitOptions } from "../progress/waiting.ts";
import { addFileOptions, type FileOptions, readStack } from "../stack-files.ts";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJson, type Style, warn } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";
import { parseName, withExamples } from "./usage.ts";

interface StackOptions extends FileOptions {
  prune?: boolean;
}

const actionStyles: Partial<Record<PlanEntry["action"], Style>> = { create: "green", remove: "red", keep: "dim" };

function addStackOptions(command: Command): Command {
  addFileOptions(command.argument("<stack>", "the stack's name", parseName));
  return command
    .option("--prune", "remove the services that the file lacks, once the release has succeeded")
    .addOption(new Option("--with-registry-auth", "as for Docker; Baton always sends registry logins").hideHelp())
    .addOption(new Option("--resolve-image <when>", "as for Docker").choices(["always"]).hideHelp());
}

async function prepare(stack: string, options: StackOptions): Promise<{ client: Client; request: DeployRequest }> {
  // It would deploy the default file as a second stack of that name.
  if (!options.composeFile && /\.ya?ml$/i.test(stack))
    throw new CliError(`${stack} stands where the stack's name goes. Give the file as: -c ${stack} STACK`, 2);
  const { spec, warnings } = await readStack(stack, options, process.env);
  for (const warning of warnings) warn(warning);
  const client = connect();
  const images = Object.values(spec.services).map(({ template }) => template.image);
  const credentials = await registryCredentials(images, process.env);
  return { client, request: { spec, prune: options.prune, credentials } };
}

function printPlan(stack: string, plan: PlanEntry[]): void {
  const changing = plan.filter(({ action }) => action !== "keep");
  const stages = [...new Set(changing.map(({ stage }) => stage))].toSorted((a, b) => a - b);
  const printEntry = ({ action, service, details }: PlanEntry): void => {
    print(`  ${action} ${service}`, actionStyles[action] ?? "yellow");
    for (const detail of details) print(`      ${oneLine(detail)}`);
  };
  for (const [i, stage] of stages.entries()) {
    print(stages.length === 1 ? "A deploy would:" : `Step ${i + 1}:`, "bold");
    changing.filter((entry) => entry.stage === stage).forEach(printEntry);
  }
  if (changing.length === 0) print(`${stack} is up to date: a deploy would change nothing.`);
  else if (changing.length < plan.length) print("Left as they are:", "bold");
  plan.filter(({ action }) => action === "keep").forEach(printEntry);
}

export function addDeployCommand(program: Command): void {
  const command = program
    .command("deploy")
    .description("deploy a stack from Compose files, and wait until it is ready");
  addWaitOptions(addStackOptions(command)).action(async (stack: string, options: StackOptions & WaitOptions) => {
    const { client, request } = await prepare(stack, options);
    await runChanges(client, options, (submitting) => client.deploy(stack, request, submitting));
  });
  withExamples(command, "deploy shop", "deploy -c compose.yaml -c production.yaml --prune shop");
}

export function addPlanCommand(program: Command): void {
  const command = program.command("plan").description("show what a deploy would change, and change nothing");
  addFormatOption(addStackOptions(command)).action(async (stack: string, options: StackOptions & FormatOptions) => {
    const { client, request } = await prepare(stack, options);
    const change = await submit((submitting) => client.plan(stack, request, submitting));
    const { plan } = await follow(client, change, { detach: true });
    if (!plan) throw new CliError("No worker is running to make the plan. Start one with: baton serve worker", 1);
    if (options.format === "json") printJson(plan);
    else printPlan(stack, plan);
  });
  withExamples(command, "plan shop", "plan -c production.yaml --prune --format json shop");
}
