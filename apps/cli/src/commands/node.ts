import type { AddNodeRequest, Client, SavedNode, UpdateNodeRequest } from "@baton/api/client";
import { type Command, InvalidArgumentError, Option } from "commander";
import { connect } from "../api/connect.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { addEngineOptions, engineCredentials, type EngineFlags } from "../credentials/index.ts";
import { awaitDrain, awaitRemoval } from "../progress/nodes.ts";
import { addWaitOptions, waitFor, type WaitOptions } from "../progress/waiting.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, warn } from "../terminal/output.ts";
import { moveVolumesOff } from "../volumes/progress.ts";
import { each, parseName, withExamples } from "./usage.ts";

type Label = [key: string, value: string];
type Settings = Pick<AddNodeRequest, "address" | "allowPublicAddress" | "role">;

function parseLabel(text: string): Label {
  const [key = "", ...value] = text.split("=");
  if (key === "") throw new InvalidArgumentError("Give KEY=VALUE, such as zone=east.");
  return [key, value.join("=")];
}

function addSettingOptions(command: Command): Command {
  return command
    .option("--address <ip>", "where other hosts reach its tasks")
    .option("--allow-public-address", "accept a public address, though Docker's ports bypass the host's firewall")
    .addOption(new Option("--role <role>", "what node.role constraints see").choices(["manager", "worker"]));
}

function report({ warnings }: SavedNode, message: string): void {
  for (const warning of warnings) warn(warning);
  print(message);
}

function addAdd(node: Command): void {
  type Options = Settings & EngineFlags & { label?: Label[] };
  const command = node
    .command("add")
    .description("check a Docker engine and add it as a node")
    .argument("<name>", "what constraints see as node.hostname", parseName)
    .argument("<endpoint>", "unix://PATH, tcp://HOST:PORT or ssh://USER@HOST")
    .option("--label <key=value>", "a label for placement; may be repeated", each(parseLabel));
  addEngineOptions(addSettingOptions(command)).action(async (name: string, endpoint: string, options: Options) => {
    const { address, allowPublicAddress, role, label = [] } = options;
    const labels = Object.fromEntries(label);
    const credentials = await engineCredentials(endpoint, options, process.env);
    const added = await connect().addNode({ name, endpoint, address, allowPublicAddress, role, labels, credentials });
    const { version, os, arch } = added.engine;
    report(added, `Added ${name}: Docker ${version} on ${os}/${arch}${added.address ? `, at ${added.address}` : ""}.`);
  });
  withExamples(command, "node add web1 ssh://deploy@10.0.0.11", "node add web2 tcp://10.0.0.12:2376 --label zone=east");
}

function addList(node: Command): void {
  addFormatOption(node.command("ls").description("list the nodes")).action(async (options: FormatOptions) => {
    printList(await connect().nodes(), options, {
      empty: "There are no nodes. Add one with: baton node add NAME ENDPOINT",
      columns: {
        NODE: ({ name }) => name,
        STATE: ({ state }) => state,
        AVAILABILITY: ({ availability, removing }) => (removing ? "removing" : availability),
        ROLE: ({ role }) => role,
        TASKS: ({ tasks }) => tasks,
        ADDRESS: ({ address = "" }) => address,
        ENDPOINT: ({ endpoint }) => endpoint,
        DOCKER: ({ engine }) => engine.version,
        LABELS: ({ labels }) =>
          Object.entries(labels)
            .map((label) => label.join("="))
            .join(", "),
      },
    });
  });
}

function addUpdate(node: Command): void {
  type Options = Settings & Pick<UpdateNodeRequest, "availability"> & { labelAdd?: Label[]; labelRm?: string[] };
  const command = node
    .command("update")
    .description("change a node's labels, role or address")
    .argument("<name>", "the node's name", parseName)
    .option("--label-add <key=value>", "add or change a label; may be repeated", each(parseLabel))
    .option("--label-rm <key>", "remove a label; may be repeated", each(String))
    .addOption(new Option("--availability <state>", "drain or activate it, with no wait").choices(["active", "drain"]));
  addSettingOptions(command).action(async (name: string, { labelAdd, labelRm, ...settings }: Options) => {
    if (!labelAdd && !labelRm && Object.keys(settings).length === 0) {
      throw new CliError("Say what to change: --label-add, --label-rm, --role, --address or --availability.", 2);
    }
    const update = { ...settings, addLabels: Object.fromEntries(labelAdd ?? []), removeLabels: labelRm };
    report(await connect().updateNode(name, update), `Updated ${name}.`);
  });
  withExamples(command, "node update --label-add zone=east --label-rm spare web1");
}

type DrainOptions = WaitOptions & { moveVolumes?: boolean };

async function drain(client: Client, name: string, options: DrainOptions): Promise<void> {
  const before = await retryBriefly(() => client.services());
  const node = await retryBriefly(() => client.updateNode(name, { availability: "drain" }));
  if (options.detach) return print(`${name} is draining. Watch it with: baton node ls`);
  await waitFor("baton node ls", options, async () => {
    const problems = options.moveVolumes ? await moveVolumesOff(client, name) : [];
    if (problems.length > 0)
      throw new CliError([`${name} takes no new tasks, but still has data.`, ...problems].join("\n  "), 1);
    await awaitDrain(client, node, before);
  });
  print(`${name} is drained. Bring it back with: baton node activate ${name}`, "green");
}

function addDrain(node: Command): void {
  const command = node
    .command("drain")
    .description("move a node's tasks elsewhere, and wait until they are ready")
    .argument("<name>", "the node's name", parseName)
    .addOption(new Option("--move-volumes", "also move the volumes that pin tasks to it").conflicts("detach"));
  addWaitOptions(command).action((name: string, options: DrainOptions) => drain(connect(), name, options));
  withExamples(command, "node drain web1", "node drain --timeout 10m web1", "node drain --move-volumes web1");
}

function addActivate(node: Command): void {
  node
    .command("activate")
    .description("let a drained node take tasks again")
    .argument("<name>", "the node's name", parseName)
    .action(async (name: string) => {
      report(await connect().updateNode(name, { availability: "active" }), `${name} is active.`);
    });
}

function addRemove(node: Command): void {
  const command = node
    .command("rm")
    .description("remove a node, leaving its volumes on the host")
    .argument("<name>", "the node's name", parseName)
    .option("-f, --force", "even if it has tasks or data: they start again elsewhere, with empty volumes");
  addWaitOptions(command).action(async (name: string, options: WaitOptions & { force?: boolean }) => {
    const client = connect();
    const { id } = await client.node(name);
    await client.removeNode(name, { force: options.force });
    if (options.detach) return print(`${name} is removed once its tasks have stopped.`);
    await waitFor("baton node ls", options, () => awaitRemoval(client, id));
    print(`Removed ${name}.`);
  });
  withExamples(command, "node rm web1");
}

export function addNodeCommand(program: Command): void {
  const node = program.command("node").description("add, list, change, drain and remove Docker hosts");
  for (const add of [addAdd, addList, addUpdate, addDrain, addActivate, addRemove]) add(node);
}
