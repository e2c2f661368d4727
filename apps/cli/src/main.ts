#!/usr/bin/env node
import { CommanderError } from "commander";
import { asCliError } from "./api/failures.ts";
import { withSuggestion } from "./api/known-names.ts";
import { createProgram, withPlainFlags } from "./program.ts";
import { printError } from "./terminal/output.ts";

async function exitCodeAfter(error: unknown): Promise<number> {
  // Commander has printed the help or the mistake itself.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const failure = asCliError(error);
  if (!failure) throw error;
  printError(await withSuggestion(failure));
  return failure.exitCode;
}

// A reader may leave early, as `head` does. The exit code must still tell how the command ended.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

try {
  await createProgram().parseAsync(withPlainFlags(process.argv.slice(2)), { from: "user" });
} catch (error) {
  process.exitCode = await exitCodeAfter(error);
}
