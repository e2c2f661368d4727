import { CliError } from "../cli-error.ts";

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A role that cannot start was refused by the system (exit 1) or was given a bad setting (exit 2). */
export function startFailure(error: unknown): CliError {
  return error instanceof CliError ? error : new CliError(messageOf(error), cameFromSystem(error) ? 1 : 2);
}

const cameFromSystem = (error: unknown): boolean =>
  error instanceof Error && ("syscall" in error || cameFromSystem(error.cause));
