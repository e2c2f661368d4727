import type { Client, Service, Stack } from "@baton/api/client";
import { systemReason } from "@baton/store/system-errors";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { addWaitOptions, waitFor, type WaitOptions, watching } from "../progress/waiting.ts";
import { readAtMost } from "../read-at-most.ts";
import { saveFile } from "../save-file.ts";
import { print, printNote, warn } from "../terminal/output.ts";
import { ago } from "../terminal/time.ts";
import { withExamples } from "./usage.ts";

const MAX_FILE_BYTES = 128 * 2 ** 20;

async function load(file: string): Promise<Buffer> {
  const bytes = await readAtMost(file, MAX_FILE_BYTES).catch(({ code }: NodeJS.ErrnoException) => {
    throw new CliError(`Cannot read ${file} (${systemReason(code)}). Give a file that baton backup wrote.`, 2);
  });
  if (bytes.length > MAX_FILE_BYTES) throw new CliError(`${file} is larger than any backup. Give another file.`, 2);
  return bytes;
}

async function awaitAdoption(client: Client, names: string[]): Promise<Stack[]> {
  let restored: Stack[] = [];
  for await (const all of watching<Stack[]>((watch) => client.stacks(watch))) {
    restored = all.filter(({ name }) => names.includes(name));
    if (restored.every(({ state }) => state !== "restoring")) break;
  }
  for await (const services of watching<Service[]>((watch) => client.services({}, watch))) {
    if (services.every(({ stack, state }) => !names.includes(stack) || state !== "restoring")) break;
  }
  return restored;
}

function conclude(stacks: Stack[]): void {
  const onHold = stacks.filter(({ state }) => state === "on-hold");
  for (const { name } of stacks.filter((stack) => !onHold.includes(stack)))
    print(`${name} has adopted its containers.`, "green");
  if (onHold.length === 0) return;
  const lines = onHold.map(({ name, reason, lastGoodRelease, release }) => {
    const back = `baton rollback ${name} --to ${lastGoodRelease ?? release}`;
    return `${name} is on hold: ${reason}. Deploy its files again, or run what the backup has with: ${back}`;
  });
  throw new CliError(`The backup is restored, and no container was touched, but:\n${lines.join("\n")}`, 1);
}

export function addBackupCommand(program: Command): void {
  const command = program
    .command("backup")
    .description("save the stacks, releases, nodes, tokens and encrypted secrets; not the volumes")
    .argument("[file]", "where to write it, or - for standard output", "-")
    .action(async (file: string) => {
      if (file === "-" && process.stdout.isTTY) throw new CliError("Give a file: baton backup FILE", 2);
      const bytes = await connect().backup();
      if (file === "-") process.stdout.write(bytes);
      else await saveFile(file, bytes);
      printNote("The backup holds environment values, so guard it. Keep the secret key too, in another place.");
    });
  withExamples(command, "backup baton.backup");
}

export function addRestoreCommand(program: Command): void {
  const command = program
    .command("restore")
    .description("fill an empty Redis from a backup, and adopt the running containers")
    .argument("<file>", "a file that backup wrote, or - for standard input")
    .option("--without-secrets", "if the secret key is lost: leave out what it encrypted");
  addWaitOptions(command).action(async (file: string, options: WaitOptions & { withoutSecrets?: boolean }) => {
    const bytes = await load(file);
    const client = connect();
    const { createdAt, stacks, warnings } = await client.restore(bytes, { withoutSecrets: options.withoutSecrets });
    print(`Restored the backup of ${createdAt} (${ago(createdAt)}).`);
    for (const warning of warnings) warn(warning);
    if (options.detach || stacks.length === 0) return;
    print("Comparing it with the containers on each node.");
    conclude(await waitFor("baton ls", options, () => awaitAdoption(client, stacks)));
  });
  withExamples(command, "restore baton.backup");
}
