import { once } from "node:events";
import { open } from "node:fs/promises";
import type { Readable } from "node:stream";
import type { Volume } from "@baton/api/client";
import { byteSize } from "@baton/core/words";
import { systemReason } from "@baton/store/system-errors";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { addWaitOptions, waitFor, type WaitOptions } from "../progress/waiting.ts";
import { saveFile } from "../save-file.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, printNote, warn } from "../terminal/output.ts";
import { awaitEnd, conclude, heldFor, OperationNotes } from "../volumes/progress.ts";
import { parseName, withExamples } from "./usage.ts";

interface NodeOption {
  node?: string;
}

const CHECK = "baton volume ls";

const aboutVolume = (volume: Command, name: string, description: string): Command =>
  volume
    .command(name)
    .description(description)
    .argument("<volume>", "its name in Docker, such as shop_data", parseName);

const withNodeOption = (command: Command): Command =>
  command.option("--node <name>", "the node that has it, if several have a volume of this name", parseName);

function noteOn({ operation, confirmed }: Volume): string {
  if (!confirmed) return "its node does not answer";
  if (!operation) return "";
  const { kind, to, phase, bytes, waitingFor } = operation;
  const progress = waitingFor ? `waiting for ${waitingFor}` : phase === "copying" ? `copied ${byteSize(bytes)}` : phase;
  return `${kind}${to ? ` to ${to}` : ""}: ${progress}`;
}

function addList(volume: Command): void {
  const command = volume.command("ls").description("list the stacks' volumes and their old copies");
  addFormatOption(command).action(async (options: FormatOptions) => {
    printList(await connect().volumes(), options, {
      empty: "No stack has a volume.",
      columns: {
        VOLUME: ({ name }) => name,
        NODE: ({ node }) => node,
        STATE: ({ state }) => state,
        SERVICES: ({ services }) => services.join(", "),
        NOTE: noteOn,
      },
    });
  });
}

async function backUp(name: string, file: string, { node, live }: NodeOption & { live?: boolean }): Promise<void> {
  if (file === "-" && process.stdout.isTTY) throw new CliError(`Give a file: baton volume backup ${name} FILE`, 2);
  const { download } = await import("../volumes/transfer.ts");
  const notes = new OperationNotes();
  let size = 0;
  async function* bytes(): AsyncGenerator<Buffer> {
    for await (const chunk of download(connect().volumeAddress(name, "backup", { node, live }), notes)) {
      notes.figure("Received", (size += chunk.length));
      yield chunk;
    }
  }
  if (live)
    warn(
      "With --live, files are read while they change. A database may not start from such a backup, or may lack rows.",
    );
  if (file !== "-") await saveFile(file, bytes());
  else for await (const chunk of bytes()) if (!process.stdout.write(chunk)) await once(process.stdout, "drain");
  printNote(`Backed up ${name}: ${byteSize(size)}.${heldFor(notes.last)}`);
}

function addBackup(volume: Command): void {
  const command = withNodeOption(
    aboutVolume(volume, "backup", "save a volume as a .tar.gz, stopping its writers for a moment"),
  )
    .argument("[file]", "where to write it, or - for standard output", "-")
    .option("--live", "stop nothing, at the risk of files that are torn or do not match each other")
    .action(backUp);
  withExamples(command, "volume backup shop_data shop_data.tar.gz");
}

async function openBackup(file: string): Promise<{ bytes: AsyncIterable<Buffer>; stream: Readable }> {
  const unreadable = ({ code }: NodeJS.ErrnoException): never => {
    throw new CliError(
      `Cannot read ${file} (${systemReason(code)}). Give a .tar.gz, such as baton volume backup writes.`,
      2,
    );
  };
  const stream = file === "-" ? process.stdin : (await open(file).catch(unreadable)).createReadStream();
  async function* bytes(): AsyncGenerator<Buffer> {
    try {
      yield* stream as AsyncIterable<Buffer>;
    } catch (error) {
      unreadable(error as Error);
    }
  }
  return { bytes: bytes(), stream };
}

function addRestore(volume: Command): void {
  const command = withNodeOption(
    aboutVolume(volume, "restore", "replace a volume's files with a backup, keeping the old ones"),
  ).argument("<file>", "a .tar.gz, or - for standard input");
  addWaitOptions(command).action(async (name: string, file: string, options: NodeOption & WaitOptions) => {
    const { upload } = await import("../volumes/transfer.ts");
    const [client, notes, { bytes, stream }] = [connect(), new OperationNotes(), await openBackup(file)];
    await upload(client.volumeAddress(name, "restore", { node: options.node }), bytes, notes).finally(() =>
      stream.destroy(),
    );
    if (options.detach) return print(`The backup is whole, and is being put in place. Watch it with: ${CHECK}`);
    await waitFor(CHECK, options, () => conclude(client, notes.last!, notes));
  });
  withExamples(command, "volume restore shop_data shop_data.tar.gz");
}

function addMove(volume: Command): void {
  const command = withNodeOption(
    aboutVolume(volume, "move", "move a volume to another node, with its services"),
  ).argument("<node>", "where it should be", parseName);
  addWaitOptions(command).action(async (name: string, to: string, options: NodeOption & WaitOptions) => {
    const client = connect();
    const operation = await client.moveVolume(name, { node: options.node, to });
    if (options.detach) return print(`${name} is moving to ${to}. Watch it with: ${CHECK}`);
    await waitFor(CHECK, options, () => conclude(client, operation));
  });
  withExamples(command, "volume move shop_data web2");
}

function addCancel(volume: Command): void {
  aboutVolume(volume, "cancel", "have a volume's backup, restore or move back out").action(async (name: string) => {
    const client = connect();
    const operation = await client.cancelVolumeOperation(name);
    await waitFor(CHECK, {}, () => awaitEnd(client, operation));
    print(`Cancelled the ${operation.kind} of ${name}.`);
  });
}

function addRemove(volume: Command): void {
  const command = aboutVolume(volume, "rm", "delete a volume's old copies, and the volume too if no service mounts it")
    .option("--node <name>", "only on this node", parseName)
    .option("--old", "only its old copies")
    .action(async (name: string, options: NodeOption & { old?: boolean }) => {
      const removed = await connect().removeVolume(name, options);
      for (const one of removed)
        print(`Removed ${one.state === "old-copy" ? "the old copy " : ""}${one.name} from ${one.node}.`);
      if (removed.length === 0) print(`${name} has no old copy.`);
    });
  withExamples(command, "volume rm --old shop_data");
}

export function addVolumeCommand(program: Command): void {
  const volume = program.command("volume").description("list, back up, restore, move and remove volumes");
  for (const add of [addList, addBackup, addRestore, addMove, addCancel, addRemove]) add(volume);
}
