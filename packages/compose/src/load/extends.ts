import { dirname } from "node:path";
import { limits } from "../limits.ts";
import { type Path, type SourceLocation, quote } from "../problems.ts";
import { isMapping, type Mapping, mapValues, own } from "../records.ts";
import type { Service } from "../schema/service.ts";
import { suggestion } from "../text/suggest.ts";
import type { YamlDocument } from "../text/yaml.ts";
import { merge } from "./merge.ts";
import { absolutePath } from "./paths.ts";
import type { Layer, Reader, FileContext } from "./reader.ts";

interface Origin {
  path: string;
  layer: Layer;
  context: FileContext;
}

interface Extended {
  service: Service;
  /** Where the service and its bases were written, the furthest base first. */
  locations: SourceLocation[];
}

export const mergeLayers = (layers: Layer[]): Layer => ({
  file: layers.reduce((merged, { file, cleared }) => merge(merged, file, cleared), {}),
  locations: layers.flatMap(({ locations }) => locations),
  cleared: layers.flatMap(({ cleared }) => cleared),
});

/** Nests `location` under `services.NAME`, so that errors in inherited keys point to the base service. */
function asService(name: string, location: SourceLocation): SourceLocation {
  const services = { ...location, children: new Map([[name, location]]) };
  return { ...location, children: new Map([["services", services]]) };
}

const servicesOf = ({ value }: YamlDocument): Mapping =>
  isMapping(value) && isMapping(value.services) ? value.services : {};

/** One service of another file. The rest of that file is not used, so it need not be valid. */
function readAlone(name: string, path: string, context: FileContext, reader: Reader): Origin {
  const layers = reader
    .documents(path, reader.report)
    .filter((document) => Object.hasOwn(servicesOf(document), name))
    .map((document) =>
      reader.layer({ ...document, value: { services: { [name]: servicesOf(document)[name] } } }, context),
    );
  return { path, context, layer: mergeLayers(layers) };
}

/** `origin`'s layer, with each service merged over the one that it extends. */
export function applyExtends(origin: Origin, reader: Reader): Layer {
  function extend(name: string, from: Origin, chain: string[]): Extended {
    const { extends: parent, ...service } = own(from.layer.file.services, name) ?? {};
    const locations = from.layer.locations.flatMap((root) => root.children?.get("services")?.children?.get(name) ?? []);
    if (!parent) return { service, locations };

    const report = reader.report.on(...from.layer.locations).at("services", name, "extends");
    const link = `${name} (${reader.shown(from.path)})`;
    if (chain.includes(link)) report.fail(`services extend each other in a circle: ${[...chain, link].join(" -> ")}`);
    if (chain.length >= limits.nesting) report.fail(`extends goes deeper than the limit of ${limits.nesting} levels`);

    const { folder, lookup } = from.context;
    const path = parent.file ? absolutePath(parent.file, folder, lookup("HOME")) : from.path;
    const isSibling = from === origin && !parent.file;
    const known = isSibling ? [from.layer.file.services] : reader.documents(path, report.at("file")).map(servicesOf);
    if (!known.some((services) => own<unknown>(services, parent.service) !== undefined)) {
      const advice = suggestion(
        parent.service,
        known.flatMap((services) => Object.keys(services ?? {})),
      );
      report.fail(`${reader.shown(path)} has no service ${quote(parent.service)}${advice}`);
    }

    const source = isSibling ? from : readAlone(parent.service, path, { folder: dirname(path), lookup }, reader);
    const base = extend(parent.service, source, [...chain, link]);
    reader.budget.spendOnCopy(base.service, report);
    // Searching the `!reset` and `!override` tags counts against the budget too, at a lower rate.
    reader.budget.spend(from.layer.cleared.length / 100, 0, report);
    const cleared: Path[] = from.layer.cleared.filter((path) => path.length > 2 && path[1] === name);
    const merged = merge({ services: { [name]: base.service } }, { services: { [name]: service } }, cleared);
    return { service: merged.services[name] ?? service, locations: [...base.locations, ...locations] };
  }

  const { file, locations, cleared } = origin.layer;
  const inherited: SourceLocation[] = [];
  const services = mapValues(file.services, (service, name) => {
    if (!service.extends) return service;
    const extended = extend(name, origin, []);
    inherited.push(...extended.locations.slice(0, -1).map((location) => asService(name, location)));
    return extended.service;
  });
  return { file: { ...file, services }, locations: [...inherited, ...locations], cleared };
}
