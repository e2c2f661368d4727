import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { registryCredentials } from "../credentials/index.ts";
import { print } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";
import { each, parseName, withExamples } from "./usage.ts";

export function addRegistryCommand(program: Command): void {
  const registry = program.command("registry").description("keep the logins with which nodes pull images");
  const login = registry
    .command("login")
    .description("renew stacks' registry logins from your Docker configuration, without a release")
    .argument("<stack...>", "a stack's name", each(parseName))
    .action(async (stacks: string[]) => {
      const client = connect();
      for (const stack of new Set(stacks)) {
        // A rollback may pull from a registry that only an earlier release names.
        const releases = await retryBriefly(() => client.releases(stack));
        const images = releases.flatMap(({ services }) => services.map(({ image }) => image));
        const credentials = await registryCredentials(images, process.env);
        const registries = Object.keys(credentials);
        if (registries.length === 0) {
          throw new CliError(`Docker has no login here for the images of ${stack}. Run: docker login REGISTRY`, 1);
        }
        await retryBriefly(() => client.renewLogins(stack, { credentials }));
        print(`Renewed the login of ${stack} for ${oneLine(registries.join(", "))}.`);
      }
    });
  withExamples(login, "registry login shop");
}
