import { Command } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { addBackupCommand, addRestoreCommand } from "./commands/backup.ts";
import { addCertificateCommand } from "./commands/certificate.ts";
import { changeCommands } from "./commands/changes.ts";
import { addBuildCommand } from "./commands/build.ts";
import { addCompletionCommand } from "./commands/completion.ts";
import { addConfigCommand } from "./commands/config.ts";
import { addContextCommand, addContextOption } from "./commands/context.ts";
import { addDeployCommand, addPlanCommand } from "./commands/deploy.ts";
import { addDoctorCommand } from "./commands/doctor.ts";
import { addEventsCommand } from "./commands/events.ts";
import { addExecCommand } from "./commands/exec.ts";
import { withEquivalent } from "./commands/docker-equivalents.ts";
import { listingCommands } from "./commands/listings.ts";
import { addLogsCommand } from "./commands/logs.ts";
import { addMaintenanceCommand } from "./commands/maintenance.ts";
import { addNetworkCommand } from "./commands/network.ts";
import { addNodeCommand } from "./commands/node.ts";
import { addRegistryCommand } from "./commands/registry.ts";
import { addSecretCommand } from "./commands/secret.ts";
import { addSetupCommand } from "./commands/setup.ts";
import { addStatsCommand } from "./commands/stats.ts";
import { addTokenCommand } from "./commands/token.ts";
import { withExamples } from "./commands/usage.ts";
import { addVolumeCommand } from "./commands/volume.ts";
import { addWhyCommand } from "./commands/why.ts";
import { addServeCommand } from "./serve/command.ts";
import { printError } from "./terminal/output.ts";
import { addForwardCommand } from "./commands/forward.ts";
import { runCommands } from "./commands/run.ts";

const groups: Record<string, ((program: Command) => void)[]> = {
  "Change a stack:": [addDeployCommand, addBuildCommand, ...changeCommands, addMaintenanceCommand],
  "Look:": [
    ...listingCommands,
    addWhyCommand,
    addStatsCommand,
    addLogsCommand,
    addEventsCommand,
    addPlanCommand,
    addConfigCommand,
  ],
  "Run a command, or reach a port:": [addExecCommand, ...runCommands, addForwardCommand],
  "Run the cluster:": [
    addSetupCommand,
    addContextCommand,
    addServeCommand,
    addNodeCommand,
    addNetworkCommand,
    addVolumeCommand,
    addSecretCommand,
    addCertificateCommand,
    addRegistryCommand,
    addTokenCommand,
    addBackupCommand,
    addRestoreCommand,
    addDoctorCommand,
  ],
};

const pathOf = (command: Command): string =>
  command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();

function pointAtHelp(command: Command): void {
  command.showHelpAfterError(`See: ${pathOf(command)} --help`);
  command.commands.forEach(pointAtHelp);
}

export function createProgram(): Command {
  const program = new Command("baton")
    .description(manifest.description)
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: (text) => printError(withEquivalent(text.replace(/^error: /, "").trimEnd())) });
  for (const [heading, adders] of Object.entries(groups)) {
    program.commandsGroup(heading);
    for (const add of adders) add(program);
  }
  program.commandsGroup("Help:").helpCommand(true);
  addCompletionCommand(program);
  addContextOption(program);
  pointAtHelp(program);
  return withExamples(
    program,
    "setup root@203.0.113.7",
    "deploy -c compose.yaml shop",
    "scale shop_web=5",
    "why shop_web",
  );
}

/** Docker's stack commands take `--detach=false`, and scripts that were written for them pass it. */
export function withPlainFlags(args: string[]): string[] {
  const command = args[args[0] === "--context" ? 2 : args[0]?.startsWith("--context=") ? 1 : 0];
  if (command === "exec" || command === "run") return args;
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  return args.flatMap((arg, i) => {
    const [, flag, value] = (i < end && /^(-d|--detach|--prune|--with-registry-auth)=(true|false)$/.exec(arg)) || [];
    return flag === undefined ? [arg] : value === "true" ? [flag] : [];
  });
}
