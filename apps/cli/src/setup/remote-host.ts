import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { Destination } from "@baton/engine/ssh";
import { quote } from "shlex";
import { CliError } from "../cli-error.ts";
import { showDestination } from "../ssh/address.ts";
import { connectionTo, sshFailure } from "../ssh/connections.ts";
import { askPassword } from "./password.ts";

/** What a step of steps.sh reported. A name may have several values. */
export class Report {
  readonly #lines: [name: string, value: string][];

  constructor(output: string) {
    this.#lines = [...output.matchAll(/baton:([\w-]+)=(.*)$/gm)].map(([, name, value]) => [name!, value!.trim()]);
  }

  all(name: string): string[] {
    return this.#lines.flatMap(([key, value]) => (key === name && value ? [value] : []));
  }

  one(name: string): string | undefined {
    return this.all(name)[0];
  }

  file(name: string): string {
    return this.all(name)
      .map((value) => Buffer.from(value, "base64").toString())
      .join("");
  }
}

export type Payload = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

export interface Host {
  /** As the user wrote it. */
  name: string;
  /** Runs a function of steps.sh as root, with `payload` as its input. */
  run(step: string, args?: string[], payload?: Payload): Promise<Report>;
}

/**
 * The script comes on standard input, up to a NUL. So no login shell parses it, and `ps` shows none of its secrets.
 * One that a lost connection cut short has no NUL, and is not run.
 */
export const RUN_SCRIPT = `bash -c 'IFS= read -r -d "" script && eval "$script"'`;

export function scriptFor(step: string, args: string[]): string {
  return `${readFileSync(new URL("host/steps.sh", import.meta.url), "utf8")}\n${[step, ...args].map(quote).join(" ")}\0`;
}

interface Outcome {
  exitCode: number | null;
  stdout: string;
  stderr: string;
}

export type Execute = (command: string, input: string, payload?: Payload) => Promise<Outcome>;

function overSsh(destination: Destination): Execute {
  return async (command, input, payload = []) => {
    const login = await connectionTo(destination)
      .open()
      .catch((error: unknown) => Promise.reject(sshFailure(destination, error)));
    const child = login.run(command);
    let unreadable: Error | undefined;
    async function* bytes(): AsyncGenerator<Uint8Array> {
      yield Buffer.from(input);
      try {
        yield* payload;
      } catch (error) {
        if ("path" in (error as Error)) unreadable = error as Error;
        throw error;
      }
    }
    // A command that fails stops reading, and its own message says more than the broken pipe does.
    pipeline(Readable.from(bytes()), child.stdin).catch(() => {});
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    if (unreadable) throw new CliError(`Cannot read what is to be uploaded: ${unreadable.message}.`, 1);
    if (child.exitCode !== 255) return { exitCode: child.exitCode, stdout, stderr };
    const what = `The connection to ${showDestination(destination)} was lost.`;
    throw new CliError(what, 1, "It is safe to run the command again.");
  };
}

/** How to run a command as root: what goes before it, and before its input. */
async function findWayToRoot(name: string, execute: Execute): Promise<{ prefix: string; input: string }> {
  if (/^0$/m.test((await execute("id -u", "")).stdout)) return { prefix: "", input: "" };
  // With -k, the answer does not depend on a password that sudo remembers for the moment.
  const { exitCode, stderr } = await execute("sudo -k -n bash -c true", "");
  if (exitCode === 0) return { prefix: "sudo -n ", input: "" };
  const fix = "Log in as root, or as a user who may use sudo.";
  if (exitCode === 127) throw new CliError(`${name} is not root, and the host has no sudo.`, 1, fix);
  const prefix = "sudo -k -S -p '' ";
  let refusal = stderr;
  for (let tries = process.stdin.isTTY ? 3 : 1; tries > 0; tries--) {
    const input = `${await askPassword(`Password for sudo on ${name}: `)}\n`;
    const attempt = await execute(`${prefix}bash -c true`, input);
    if (attempt.exitCode === 0) return { prefix, input };
    refusal = attempt.stderr;
    if (/sudoers|not allowed|tty/.test(refusal)) break;
  }
  const reason = refusal.trim().split("\n").at(-1)?.replace(/\.$/, "");
  throw new CliError(`sudo on ${name} refused (${reason}).`, 1, `Check the password. ${fix}`);
}

/** Logs in and becomes root, asking for sudo's password if it wants one. */
export async function openHost(destination: Destination, execute: Execute = overSsh(destination)): Promise<Host> {
  const name = showDestination(destination);
  const { prefix, input } = await findWayToRoot(name, execute);
  return {
    name,
    async run(step, args = [], payload): Promise<Report> {
      const { exitCode, stdout, stderr } = await execute(prefix + RUN_SCRIPT, input + scriptFor(step, args), payload);
      if (exitCode === 0) return new Report(stdout);
      const output = stderr.trim().split("\n").slice(-12).join("\n") || `It exited with ${exitCode}.`;
      throw new CliError(
        `The step "${step.replaceAll("_", " ")}" failed on ${name}:\n${output}\nCorrect that, and run the command again.`,
        1,
      );
    },
  };
}
