import type { Service } from "@baton/api/client";
import { CliError, type NameKind, UnknownNameError } from "../cli-error.ts";

export const shortName = ({ stack, name }: Service): string => name.slice(stack.length + 1);

/** The usual slip is to leave the stack out of a service's name. */
export function unknownService(name: string, services: Service[], kinds: NameKind[] = ["service"]): CliError {
  const meant = services.filter((service) => shortName(service) === name || service.stack === name);
  const names = meant.slice(0, 5).map((service) => service.name);
  const message = `There is no ${kinds.join(" or ")} ${name}.`;
  if (meant.length > 0) return new CliError(`${message} Did you mean ${names.join(" or ")}?`, 2);
  return new UnknownNameError(`${message} List them with: baton ls`, { kinds, name });
}

/** The services of the stack of that name, or else the one service of that name. */
export function servicesNamed(name: string, services: Service[]): Service[] {
  const ofStack = services.filter(({ stack }) => stack === name);
  const named = ofStack.length > 0 ? ofStack : services.filter((service) => service.name === name);
  if (named.length === 0) throw unknownService(name, services, ["stack", "service"]);
  return named;
}

/** Reads `shop_web`, `shop_web.2` or a container's name. A service's own name may have dots, so the longest wins. */
export function taskNamed(name: string, services: Service[]): { service: string; task?: string } | undefined {
  const [service] = services
    .map((one) => one.name)
    .filter((one) => `${name}.`.startsWith(`${one}.`))
    .toSorted((a, b) => b.length - a.length);
  return service === undefined ? undefined : { service, task: name.slice(service.length + 1) || undefined };
}
