import { Argument, type Command, Option } from "commander";
import { knownNames } from "../api/known-names.ts";
import { scripts } from "../completion/scripts.ts";
import { suggest } from "../completion/suggest.ts";
import { print } from "../terminal/output.ts";
import { withExamples } from "./usage.ts";

export function addCompletionCommand(program: Command): void {
  const command = program
    .command("completion")
    .description("print the script that completes commands, flags and names in a shell")
    .addArgument(new Argument("<shell>", "your shell").choices(Object.keys(scripts)))
    .addOption(new Option("--suggest", "for the scripts: print what may follow the words after --").hideHelp())
    .allowExcessArguments()
    .action(async (shell: keyof typeof scripts, options: { suggest?: boolean }) => {
      if (!options.suggest) return print(scripts[shell]);
      for (const { word, description } of await suggest(program, command.args.slice(1), knownNames)) {
        print(description ? `${word}\t${description}` : word);
      }
    });
  withExamples(command, "completion bash >> ~/.bashrc", "completion fish > ~/.config/fish/completions/baton.fish");
}
