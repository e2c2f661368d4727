import { systemReason } from "@baton/store/system-errors";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { readAtMost } from "../read-at-most.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, printNote } from "../terminal/output.ts";
import { ago } from "../terminal/time.ts";
import { each, parseName, withExamples } from "./usage.ts";

async function readSecret(file: string): Promise<Buffer> {
  const { contentBytes } = (await import("@baton/core")).limits;
  if (file === "-" && process.stdin.isTTY) printNote("Type the secret, then Ctrl-D.");
  const bytes = await readAtMost(file, contentBytes).catch(({ code }: NodeJS.ErrnoException) => {
    // The path is not repeated: a common slip is to give the secret itself in its place.
    throw new CliError(
      `Cannot read the secret's file (${systemReason(code)}). Give a file's path, or - for standard input.`,
      2,
    );
  });
  if (bytes.length === 0) throw new CliError("The secret is empty. Give a file, or pipe its value in.", 2);
  if (bytes.length > contentBytes) throw new CliError(`A secret may have up to ${contentBytes / 2 ** 20} MiB.`, 2);
  return bytes;
}

export function addSecretCommand(program: Command): void {
  const secret = program.command("secret").description("keep the secrets and configs that files mark as external");

  const create = secret
    .command("create")
    .description("store a secret, encrypted")
    .argument("<name>", "the name that Compose files use", parseName)
    .argument("[file]", "the file that has its value, or - for standard input", "-")
    .option("--replace", "overwrite an existing value; stacks take it up at their next deploy")
    .action(async (name: string, file: string, { replace }: { replace?: boolean }) => {
      const data = (await readSecret(file)).toString("base64");
      const client = connect();
      await client.putSecret(name, { data, replace });
      print(`Stored the secret ${name}.${replace ? " Stacks take it up at their next deploy." : ""}`);
      const { behind = [] } = (await client.secrets()).find((one) => one.name === name) ?? {};
      if (behind.length > 0)
        print(`These keep the earlier value until they are deployed, also through a restart: ${behind.join(", ")}`);
    });
  withExamples(create, "secret create db_password password.txt", "secret create --replace tls_key - < key.pem");

  addFormatOption(
    secret.command("ls").description("list the secrets, who uses them, and who has an earlier value"),
  ).action(async (options: FormatOptions) => {
    printList(await connect().secrets(), options, {
      empty: "There are no secrets. Store one with: baton secret create NAME FILE",
      columns: {
        SECRET: ({ name }) => name,
        CREATED: ({ createdAt }) => ago(createdAt),
        "USED BY": ({ usedBy }) => usedBy?.join(", ") ?? "",
        BEHIND: ({ behind }) => behind?.join(", ") ?? "",
      },
    });
  });

  secret
    .command("rm")
    .description("remove secrets; releases that use them keep their own copy")
    .argument("<name...>", "a secret's name", each(parseName))
    .action(async (names: string[]) => {
      const client = connect();
      for (const name of new Set(names)) {
        await client.removeSecret(name);
        print(`Removed the secret ${name}.`);
      }
    });
}
