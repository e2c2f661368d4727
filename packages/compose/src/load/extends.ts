import { dirname } from "node:path";
import { limits } from "../limits.ts";
import { type Path, type Place, quote } from "../problems.ts";
import { isMapping, type Mapping, mapValues, own } from "../records.ts";
import type { Service } from "../schema/service.ts";
import { suggestion } from "../text/suggest.ts";
import type { YamlDocument } from "../text/yaml.ts";
import { merge } from "./merge.ts";
import { absolutePath } from "./paths.ts";
import type { Layer, Reader, Setting } from "./reader.ts";

interface Origin {
  path: string;
  layer: Layer;
  setting: Setting;
}

interface Extended {
  service: Service;
  /** Where the service and its bases were written, the furthest base first. */
  places: Place[];
}

export const mergeLayers = (layers: Layer[]): Layer => ({
  file: layers.reduce((merged, { file, cleared }) => merge(merged, file, cleared), {}),
  places: layers.flatMap(({ places }) => places),
  cleared: layers.flatMap(({ cleared }) => cleared),
});

/** A file's place that holds nothing but `place`, as the service `name`. */
function asService(name: string, place: Place): Place {
  const services = { ...place, children: new Map([[name, place]]) };
  return { ...place, children: new Map([["services", services]]) };
}

const servicesOf = ({ value }: YamlDocument): Mapping =>
  isMapping(value) && isMapping(value.services) ? value.services : {};

/** One service of another file. The rest of that file is not used, so it need not be valid. */
function readAlone(name: string, path: string, setting: Setting, reader: Reader): Origin {
  const layers = reader
    .documents(path, reader.report)
    .filter((document) => Object.hasOwn(servicesOf(document), name))
    .map((document) =>
      reader.layer({ ...document, value: { services: { [name]: servicesOf(document)[name] } } }, setting),
    );
  return { path, setting, layer: mergeLayers(layers) };
}

/** `origin`'s layer, with each service merged over the one that it extends. */
export function applyExtends(origin: Origin, reader: Reader): Layer {
  function extend(name: string, from: Origin, chain: string[]): Extended {
    const { extends: parent, ...service } = own(from.layer.file.services, name) ?? {};
    const places = from.layer.places.flatMap((root) => root.children?.get("services")?.children?.get(name) ?? []);
    if (!parent) return { service, places };

    const report = reader.report.on(...from.layer.places).at("services", name, "extends");
    const link = `${name} (${reader.shown(from.path)})`;
    if (chain.includes(link)) report.fail(`services extend each other in a circle: ${[...chain, link].join(" -> ")}`);
    if (chain.length >= limits.nesting) report.fail(`extends goes deeper than the limit of ${limits.nesting} levels`);

    const { folder, lookup } = from.setting;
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
    // Looking through the tags is work too, though far less than a copy.
    reader.budget.spend(from.layer.cleared.length / 100, 0, report);
    const cleared: Path[] = from.layer.cleared.filter((path) => path.length > 2 && path[1] === name);
    const merged = merge({ services: { [name]: base.service } }, { services: { [name]: service } }, cleared);
    return { service: merged.services[name] ?? service, places: [...base.places, ...places] };
  }

  const { file, places, cleared } = origin.layer;
  const inherited: Place[] = [];
  const services = mapValues(file.services, (service, name) => {
    if (!service.extends) return service;
    const extended = extend(name, origin, []);
    inherited.push(...extended.places.slice(0, -1).map((place) => asService(name, place)));
    return extended.service;
  });
  return { file: { ...file, services }, places: [...inherited, ...places], cleared };
}
