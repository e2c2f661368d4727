import type { Token, TokenRequest } from "@baton/api/client";
import { type Command, InvalidArgumentError } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, printJson, printNote } from "../terminal/output.ts";
import { ago, span } from "../terminal/time.ts";
import { each, parseLifetime, parseName, withExamples } from "./usage.ts";

interface CreateOptions extends FormatOptions {
  admin?: boolean;
  readOnly?: boolean;
  stack?: string[];
  allow?: string[];
  expires?: number;
}

function parseStackPattern(text: string): string {
  if (text.indexOf("*") !== text.lastIndexOf("*")) throw new InvalidArgumentError("A pattern has one '*', as in pr-*.");
  parseName(text.replace("*", "x"));
  return text;
}

function roleOf({ admin, readOnly, stack, allow }: CreateOptions): TokenRequest["role"] {
  if ([admin, readOnly, stack].filter(Boolean).length !== 1) {
    throw new CliError("Give one of --admin, --read-only and --stack STACK.", 2);
  }
  if (allow && !stack) throw new CliError("--allow is for a deploy token. Give it with --stack STACK.", 2);
  return admin ? "admin" : readOnly ? "read" : "deploy";
}

function describeExpiry({ expiresAt }: Token): string {
  if (expiresAt === undefined) return "never";
  const left = Date.parse(expiresAt) - Date.now();
  return left > 0 ? `in ${span(left)}` : "expired";
}

export function addTokenCommand(program: Command): void {
  const token = program.command("token").description("give people and CI their own access");

  const create = token
    .command("create")
    .description("make a token, and print it this once")
    .argument("<name>", "the name that its releases will bear", parseName)
    .option("--admin", "it may do anything")
    .option("--read-only", "it may look at everything, logs included")
    .option(
      "--stack <stack>",
      "it may deploy this stack, or those that match, as in 'pr-*'; repeat it for more",
      each(parseStackPattern),
    )
    .option("--allow <grant>", "let it also use, for example, secret:db_password or bind:/srv/media", each(String))
    .option("--expires <duration>", "how long it works, such as 90d (default: until it is revoked)", parseLifetime);
  addFormatOption(create).action(async (name: string, options: CreateOptions) => {
    const { stack: stacks, allow: grants, expires: expiresInSeconds, format } = options;
    const request = { name, role: roleOf(options), stacks, grants, expiresInSeconds };
    const made = await connect().createToken(request);
    if (format === "json") return printJson(made);
    print(made.token);
    printNote(`Made the token ${name}. Use it as BATON_TOKEN. It cannot be shown again.`);
  });
  withExamples(create, "token create ci --stack shop --allow secret:db_password", "token create grafana --read-only");

  addFormatOption(token.command("ls").description("list the tokens")).action(async (options: FormatOptions) => {
    printList(await connect().tokens(), options, {
      empty: "There is only the server's own token. Make another with: baton token create NAME --stack STACK",
      columns: {
        TOKEN: ({ name }) => name,
        ROLE: ({ role }) => role,
        STACKS: ({ stacks }) => stacks.join(", "),
        CREATED: ({ createdAt }) => ago(createdAt),
        EXPIRES: describeExpiry,
        GRANTS: ({ grants }) => grants.join(", "),
      },
    });
  });

  token
    .command("revoke")
    .description("make tokens stop working; what they deployed keeps running")
    .argument("<name...>", "a token's name", each(parseName))
    .action(async (names: string[]) => {
      const client = connect();
      for (const name of new Set(names)) {
        await client.revokeToken(name);
        print(`Revoked the token ${name}.`);
      }
    });
}
