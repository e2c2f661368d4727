import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { CliError } from "../cli-error.ts";
import { readAtMost } from "../read-at-most.ts";

const MAX_INPUT_BYTES = 4096;

let pipedLines: string[] | undefined;

/** Each line is one host's password. The last line also serves for any further host. */
async function readPiped(): Promise<string> {
  pipedLines ??= (await readAtMost("-", MAX_INPUT_BYTES)).toString().split(/\r?\n/).filter(Boolean);
  const password = pipedLines.length > 1 ? pipedLines.shift() : pipedLines[0];
  if (password !== undefined) return password;
  const fix = "Run this on a terminal, give the password on standard input, or log in as root.";
  throw new CliError("sudo wants a password.", 2, fix);
}

/** Asks on the terminal without showing what is typed. With no terminal it reads standard input. */
export function askPassword(prompt: string): Promise<string> {
  if (!process.stdin.isTTY) return readPiped();
  const output = new Writable({ write: (_chunk, _encoding, done): void => done() });
  const terminal = createInterface({ input: process.stdin, output, terminal: true, historySize: 0 });
  process.stderr.write(prompt);
  return new Promise<string>((resolve, reject) => {
    terminal.on("line", resolve).on("close", () => reject(new CliError("No password was given.", 2)));
  }).finally(() => {
    terminal.close();
    process.stderr.write("\n");
  });
}
