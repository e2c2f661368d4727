// What the API asks of a node through a worker, and what then travels each way. None of it is stored.

export interface LogLine {
  /** On the engine's clock, as ISO 8601 with nine decimals, so that text order is time order. */
  at: string;
  stream: "stdout" | "stderr";
  text: string;
}

export interface LogRequest {
  container: string;
  /** Unset is every line. */
  tail?: number;
  /** Only lines later than this `at`. */
  after?: string;
  follow: boolean;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

export interface ExecRequest {
  container: string;
  command: string[];
  stdin: boolean;
  terminal?: TerminalSize;
  user?: string;
  workingDir?: string;
  environment: Record<string, string>;
}

/** Bytes are in base64. */
export type ExecInput = { data: string } | { resize: TerminalSize } | { end: true };
export type ExecOutput = { stream: "stdout" | "stderr"; data: string } | { exitCode: number };

export interface Checkup {
  /** The version of Baton that the worker runs. */
  version: string;
  /** How far the engine's clock is certainly ahead of the store's. */
  clockAheadMs: number;
  /** Stacks whose network for the edge lets containers talk to each other, since the engine could not prevent it. */
  unisolatedStacks?: string[];
}

export interface NodeCalls {
  logs: { request: LogRequest; input: never; output: LogLine[] };
  exec: { request: ExecRequest; input: ExecInput; output: ExecOutput };
  /** Which of these pinned images the engine has. */
  images: { request: string[]; input: never; output: string[] };
  checkup: { request: null; input: never; output: Checkup };
}
