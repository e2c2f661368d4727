import { type Command, InvalidArgumentError } from "commander";
import { CliError } from "../cli-error.ts";
import type { SetupOptions } from "../setup/setup.ts";
import { parseDestination, type SshAddress } from "../ssh/address.ts";
import { parseName, withExamples } from "./usage.ts";

function parseHost(text: string): SshAddress {
  const destination = parseDestination(text);
  if (!destination) throw new InvalidArgumentError("Give it as for ssh: USER@HOST, an alias, or ssh://USER@HOST:PORT.");
  return destination;
}

export function addSetupCommand(program: Command): void {
  const command = program
    .command("setup")
    .description("install or upgrade Baton on a server over ssh, and save it as a context")
    .argument("<destination>", "USER@HOST, an alias from ~/.ssh/config, or ssh://USER@HOST:PORT", parseHost)
    .option("--name <context>", "the context's name (default: the host's)", parseName)
    .option("--join", "add the host to the current context's cluster, with its own worker and edge")
    .option("--address <ip>", "with --join: the host's address on the private network")
    .option("--dry-run", "only say what would be done")
    .option("--allow-downgrade", "install this version even over a newer one")
    .action(async (destination: SshAddress, { join, ...options }: SetupOptions & { join?: boolean }) => {
      if (Boolean(join) !== (options.address !== undefined)) {
        throw new CliError("--join and --address go together.", 2, "Give both, with the new host's private address.");
      }
      if (join && options.name !== undefined) {
        throw new CliError(
          "A host that joins gets no context of its own.",
          2,
          "Choose its cluster with --context, not --name.",
        );
      }
      await (await import("../setup/setup.ts")).setUp(destination, options, process.env);
    });
  withExamples(command, "setup root@203.0.113.7 --name production", "setup root@203.0.113.8 --join --address 10.0.0.8");
}
