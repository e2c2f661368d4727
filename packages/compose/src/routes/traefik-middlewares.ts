// Finds the middlewares that a name stands for: in this stack's labels, or else in another stack's.
import { Middleware, SharedMiddleware } from "@baton/core";
import type { Project } from "../load/load-project.ts";
import { quote } from "../problems.ts";
import { type LabelGroup, localName, traefikConfigOf } from "./labels.ts";
import { readerOf } from "./traefik-kinds.ts";
import { Options, unreadable, UnreadableError } from "./traefik-options.ts";

const MAX_MIDDLEWARES = 50;
const MAX_CHAIN_DEPTH = 10;

/** Each definition is read once, however many routers and chains use it. */
const known = new WeakMap<LabelGroup[], Middleware[] | string>();

function checked(middleware: Middleware): Middleware {
  const [issue] = Middleware.safeParse(middleware).error?.issues ?? [];
  return issue ? unreadable(`has a value that cannot be used (${issue.path.join(".")}: ${issue.message})`) : middleware;
}

function readChain(options: Options, project: Project, depth: number): Middleware[] {
  if (depth === MAX_CHAIN_DEPTH) unreadable(`is a chain that contains itself, or is over ${MAX_CHAIN_DEPTH} deep`);
  const read = readMiddlewares(options.list("middlewares") ?? [], project, depth + 1);
  return typeof read === "string" ? unreadable(`is a chain, and ${read}`) : read;
}

function readDefinition(definitions: LabelGroup[], project: Project, depth: number): Middleware[] | string {
  if (new Set(definitions.map(({ options }) => JSON.stringify([...options]))).size > 1)
    return "is defined in two different ways";
  const given = definitions[0]!.options;
  const kind = [...given.keys()][0]!.split(".")[0]!;
  const options = new Options(kind, given);
  try {
    const middlewares =
      kind === "chain" ? readChain(options, project, depth) : readerOf(kind)(options, project).map(checked);
    const unread = options.firstUnread;
    return unread === undefined ? middlewares : `has the option ${quote(unread)}, which Baton does not read`;
  } catch (error) {
    if (error instanceof UnreadableError) return error.message;
    throw error;
  }
}

/** `STACK/NAME` names the stack. Without one, the deploy looks for the stack that defines the name. */
function readReference(reference: string, project: Project, depth: number): Middleware[] | string {
  const [, stack, rest = ""] = /^(?:([^/]+)\/)?(.*)$/s.exec(reference)!;
  const name = localName(rest);
  const isLocal = stack === undefined || stack === project.model.name;
  const definitions = isLocal ? traefikConfigOf(project).middlewares.get(name) : undefined;
  if (!definitions) {
    const shared =
      stack === project.model.name ? undefined : Middleware.safeParse({ kind: "shared", name, stack }).data;
    return shared ? [shared] : "is not defined by a label in this stack";
  }
  if (!known.has(definitions)) known.set(definitions, readDefinition(definitions, project, depth));
  return known.get(definitions)!;
}

/** What these names stand for, in order, or why Baton cannot do it. */
export function readMiddlewares(references: string[], project: Project, depth = 0): Middleware[] | string {
  const all: Middleware[] = [];
  for (const reference of references) {
    const read = readReference(reference, project, depth);
    const subject = `its middleware ${quote(reference)}`;
    if (typeof read === "string") return `${subject} ${read}`;
    all.push(...read);
    if (all.length > MAX_MIDDLEWARES) return `${subject} is over the limit of ${MAX_MIDDLEWARES}`;
    if (all.filter(({ kind }) => kind === "strip-prefix").length > 1) return `${subject} is a second stripprefix`;
  }
  return all;
}

/** Those of these definitions that other stacks can use: all that Baton can read without a third stack. */
export function sharedMiddlewaresOf(names: string[], project: Project): SharedMiddleware[] {
  return names.flatMap(
    (name) => SharedMiddleware.safeParse({ name, middlewares: readMiddlewares([name], project) }).data ?? [],
  );
}
