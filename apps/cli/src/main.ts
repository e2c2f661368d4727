#!/usr/bin/env node
import { Command } from "commander";
import { CliError } from "./cli-error.ts";
import { addServeCommand } from "./serve/command.ts";

const program = new Command("baton");
addServeCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CliError)) throw error;
  process.stderr.write(`Error: ${error.message}\n`);
  process.exitCode = error.exitCode;
}
