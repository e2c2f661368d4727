import { FixableError } from "@baton/core/findings";

/** Ends a command with a message for the user: 1 when it failed, 2 for bad usage or input. */
export class CliError extends FixableError {
  readonly exitCode: 1 | 2;

  constructor(what: string, exitCode: 1 | 2, fix?: string) {
    super(what, fix);
    this.exitCode = exitCode;
  }
}

export const nameKinds = ["stack", "service", "node", "secret", "token"] as const;
export type NameKind = (typeof nameKinds)[number];

/** Nothing of these kinds has that name. Similar names are looked up before the error is printed. */
export class UnknownNameError extends CliError {
  readonly unknown: { kinds: NameKind[]; name: string };

  constructor(message: string, unknown: UnknownNameError["unknown"]) {
    super(message, 2);
    this.unknown = unknown;
  }
}
