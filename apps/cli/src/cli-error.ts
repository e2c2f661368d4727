import { FixableError } from "@baton/core/findings";

/** Ends a command with a message for the user: 1 when it failed, 2 for bad usage or input. */
export class CliError extends FixableError {
  readonly exitCode: 1 | 2;

  constructor(what: string, exitCode: 1 | 2, fix?: string) {
    super(what, fix);
    this.exitCode = exitCode;
  }
}

export const nameKinds = ["stack", "service", "node", "secret", "token", "volume"] as const;
export type NameKind = (typeof nameKinds)[number];

/** Nothing of these kinds has that name. Similar names are looked up before the error is printed. */
export class UnknownNameError extends CliError {
  readonly unknown: { kinds: NameKind[]; name: string };

  constructor(message: string, unknown: UnknownNameError["unknown"]) {
    super(message, 2);
    this.unknown = unknown;
  }
}

/** A deploy was refused for images that this machine may be able to ship. */
export class MissingImagesError extends CliError {
  readonly images: string[];
  /** The stack runs a shipped image of each of these names, which it can keep. */
  readonly canKeepAll: boolean;

  constructor(message: string, images: string[], canKeepAll: boolean) {
    super(message, 1);
    this.images = images;
    this.canKeepAll = canKeepAll;
  }
}
