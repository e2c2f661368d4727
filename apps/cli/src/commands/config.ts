import { type Command, Option } from "commander";
import { addFileOptions, type FileOptions, withProject } from "../stack-files.ts";
import { print, printJson, warn } from "../terminal/output.ts";
import { parseName, withExamples } from "./usage.ts";

export function addConfigCommand(program: Command): void {
  withExamples(addFileOptions(program.command("config")), "config", "config -c base.yaml -c live.yaml --format json")
    .description("print the Compose files merged and interpolated; needs no server")
    .argument(
      "[stack]",
      "the stack to name volumes and networks after (default: the file's name, or its folder's)",
      parseName,
    )
    .addOption(new Option("--format <format>", "how to print it").choices(["yaml", "json"]).default("yaml"))
    .action((stack: string | undefined, options: FileOptions & { format: "yaml" | "json" }) =>
      withProject(stack, options, process.env, ({ model, report }, { modelAsYaml, shownModel }) => {
        for (const warning of report.warnings) warn(warning);
        if (options.format === "json") printJson(shownModel(model));
        else print(modelAsYaml(model).slice(0, -1));
      }),
    );
}
