import { Argument, type Command } from "commander";
import { connect } from "../api/connect.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { print } from "../terminal/output.ts";
import { servicesNamed } from "./names.ts";
import { parseName, withExamples } from "./usage.ts";

export function addMaintenanceCommand(program: Command): void {
  const command = program
    .command("maintenance")
    .description("answer HTTP requests with a 503 page, while the tasks keep running")
    .addArgument(new Argument("<state>", "whether the page is shown").choices(["on", "off"]))
    .argument("<stack|service>", "a stack, or a service's full name", parseName);
  command.action(async (state: "on" | "off", name: string) => {
    const client = connect();
    const isStack = servicesNamed(name, await retryBriefly(() => client.services()))[0]!.stack === name;
    const { enabled, services, unconfirmed } = await retryBriefly(() =>
      client.setMaintenance(isStack ? "stacks" : "services", name, { enabled: state === "on" }),
    );
    if (unconfirmed) throw new CliError(`Maintenance is set to ${state} for ${name}, but ${unconfirmed}.`, 1);
    const on = `HTTP requests to ${services.join(", ")} now get 503. To end that: baton maintenance off ${name}`;
    print(enabled ? on : `Maintenance is off for ${name}.`, "green");
  });
  withExamples(command, "maintenance on shop", "maintenance off shop_web");
}
