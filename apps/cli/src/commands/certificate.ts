import { setTimeout as sleep } from "node:timers/promises";
import type { Certificate } from "@baton/api/client";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, printNote } from "../terminal/output.ts";
import { span } from "../terminal/time.ts";
import { withExamples } from "./usage.ts";

const POLL_MS = 500;
/** A little longer than an edge gives an order. */
const WAIT_MS = 130_000;

const msUntil = (time: string): number => Date.parse(time) - Date.now();

function stateOf({ source, expiresAt, renewAt, failure }: Certificate): string {
  if (failure) return `failed, next try in ${span(msUntil(failure.retryAt))}: ${failure.message}`;
  if (!expiresAt) return source === "auto" ? "ordering" : "unreadable";
  if (msUntil(expiresAt) < 0) return "expired";
  return renewAt ? `valid, renewed in ${span(msUntil(renewAt))}` : "valid";
}

/** Returns why the order failed again, if it did. */
async function retry({ stack, host, failure: before }: Certificate): Promise<string | undefined> {
  const client = connect();
  await client.retryCertificate(stack, host);
  for (const deadline = Date.now() + WAIT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const { expiresAt, failure } = (await client.certificates()).find((one) => one.host === host) ?? {};
    if (!failure)
      return expiresAt ? void print(`${host} has a certificate until ${expiresAt}.`) : `${host} has no route any more.`;
    if (failure.count !== before?.count)
      return `The order for ${host} failed again: ${failure.message} Check that the name points at an edge, and that port 80 is open.`;
    if (Date.parse(failure.retryAt) > deadline)
      return `The authority allows no order for ${host} before ${failure.retryAt}. An edge orders it then.`;
  }
  return `No edge has ordered a certificate for ${host}. See why with: baton doctor`;
}

export function addCertificateCommand(program: Command): void {
  const certificate = program
    .command("certificate")
    .description("see the routes' certificates, and repeat failed orders");

  addFormatOption(certificate.command("ls").description("list the certificates")).action(
    async (options: FormatOptions) => {
      printList(await connect().certificates(), options, {
        empty: "No route has a certificate. Give one `tls: auto`, and deploy.",
        columns: {
          HOST: ({ host }) => host,
          SERVICE: ({ service }) => service,
          SOURCE: ({ source }) => source,
          EXPIRES: ({ expiresAt }) => expiresAt?.slice(0, 10) ?? "-",
          STATE: stateOf,
        },
      });
    },
  );

  const retrying = certificate
    .command("retry")
    .description("repeat failed orders now, and wait for the result")
    .argument("[host]", "only this host", (host) => host.toLowerCase())
    .action(async (host: string | undefined) => {
      const chosen = (await connect().certificates()).filter((one) => host === undefined || one.host === host);
      if (host !== undefined && chosen.length === 0)
        throw new CliError(`No route has a certificate for ${host}. List them with: baton certificate ls`, 1);
      const failing = chosen.filter(({ failure }) => failure);
      if (failing.length === 0) return printNote("No order has failed, so there is nothing to repeat.");
      const failures = (await Promise.all(failing.map(retry))).filter((failure) => failure !== undefined);
      if (failures.length > 0) throw new CliError(failures.join("\n"), 1);
    });
  withExamples(retrying, "certificate retry", "certificate retry shop.example.com");
}
