import type { Client } from "@baton/api/client";
import { CliError, type NameKind, UnknownNameError } from "../cli-error.ts";
import { connect } from "./connect.ts";

/** Suggestions are optional, so a slow server must not delay the error. */
const TIMEOUT_MS = 2000;
const MAX_SUGGESTIONS = 3;

const clientWithTimeout = (): Client => connect(process.env, { signal: AbortSignal.timeout(TIMEOUT_MS), quiet: true });

/** The names that the server has of these kinds, or none if it does not say. */
export async function knownNames(kinds: NameKind[]): Promise<string[]> {
  try {
    const client = clientWithTimeout();
    const lists = await Promise.all(kinds.map((kind): Promise<{ name: string }[]> => client[`${kind}s`]()));
    return lists.flat().map(({ name }) => name);
  } catch {
    return [];
  }
}

/** Docker users may give a service where Baton takes a stack. Suggesting the stack could get it removed by mistake. */
async function serviceForStack(name: string): Promise<string | undefined> {
  const stack = await clientWithTimeout()
    .service(name)
    .then(
      (service) => service.stack,
      () => undefined,
    );
  return stack && `${name} is a service of the stack ${stack}, and this command takes a whole stack.`;
}

/** The error's message, or for a mistyped name one that suggests the nearest existing names. */
export async function withSuggestion(error: CliError): Promise<string> {
  if (!(error instanceof UnknownNameError)) return error.message;
  const { kinds, name } = error.unknown;
  const what = kinds.join(" or ");
  const mixUp = what === "stack" ? await serviceForStack(name) : undefined;
  if (mixUp) return mixUp;
  const { distance } = await import("fastest-levenshtein");
  const near = (await knownNames(kinds))
    .map((known) => ({ known, edits: distance(known.toLowerCase(), name.toLowerCase()) }))
    .filter(({ known, edits }) => known !== name && edits <= Math.min(2, name.length / 2));
  const least = Math.min(...near.map(({ edits }) => edits));
  const nearest = near.filter(({ edits }) => edits === least).slice(0, MAX_SUGGESTIONS);
  if (nearest.length === 0) return error.message;
  return `There is no ${what} ${name}. Did you mean ${nearest.map(({ known }) => known).join(" or ")}?`;
}
