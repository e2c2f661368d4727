import { isMapping, mapValues } from "../records.ts";

/** Under these keys null has a meaning, or the user chooses the keys, so nulls are kept. */
const keptWhole = /^(x-.*|command|entrypoint|environment|labels|args|networks|models|options|sysctls|annotations)$/;

function withoutNulls(value: unknown): unknown {
  if (!isMapping(value)) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, item]) => item !== null || key === "command" || key === "entrypoint")
      .map(([key, item]) => [key, keptWhole.test(key) ? item : withoutNulls(item)]),
  );
}

/** In a service that is merged over another, a key with nothing after it changes nothing. Elsewhere it is a mistake. */
export function withoutEmptyKeys(file: unknown, isOverride: boolean): unknown {
  if (!isMapping(file)) return file;
  if (!isMapping(file.services)) return isOverride ? { ...file, services: file.services ?? {} } : file;
  const services = mapValues(file.services, (service) =>
    isOverride || (isMapping(service) && service.extends) ? withoutNulls(service) : service,
  );
  return { ...file, services };
}
