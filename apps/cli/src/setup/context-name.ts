import { CliError } from "../cli-error.ts";
import { type Context, type Contexts, DEFAULT_CONTEXT } from "../contexts/file.ts";
import { parseSshUrl, type SshAddress } from "../ssh/address.ts";

/** The name to save a host under. Another host's context is never overwritten. */
export function contextNameFor(address: SshAddress, asked: string | undefined, { contexts }: Contexts): string {
  const isThisHost = ({ url }: Context): boolean => {
    const saved = parseSshUrl(url);
    return saved?.host === address.host && saved.port === address.port;
  };
  const name = asked ?? contexts.find(isThisHost)?.name ?? address.host.replaceAll(":", "-").replace(/^[_-]+/, "");
  if (name === DEFAULT_CONTEXT) throw new CliError("The context default is this machine.", 2, "Give another --name.");
  const taken = contexts.find((context) => context.name === name && !isThisHost(context));
  if (!taken) return name;
  throw new CliError(
    `The context ${name} is ${taken.url}.`,
    2,
    `Give another --name, or first run: baton context rm ${name}`,
  );
}

/** Only a new context becomes the current one, so that upgrading one cluster does not redirect the next deploy. */
export function withContext(saved: Contexts, context: Context): Contexts {
  const others = saved.contexts.filter(({ name }) => name !== context.name);
  const isNew = others.length === saved.contexts.length;
  return { ...saved, current: isNew ? context.name : saved.current, contexts: [...others, context] };
}
