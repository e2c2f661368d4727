import { dirname } from "node:path";
import { limits } from "../limits.ts";
import { type Path, type Place, quote } from "../problems.ts";
import { mapValues, own } from "../records.ts";
import type { Service } from "../schema/service.ts";
import { suggestion } from "../text/suggest.ts";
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

/** `origin`'s layer, with each service merged over the one that it extends. */
export function applyExtends(origin: Origin, reader: Reader): Layer {
  const others = new Map<string, Origin>();

  function extend(name: string, from: Origin, chain: string[]): Extended {
    const { extends: parent, ...service } = own(from.layer.file.services, name) ?? {};
    const places = from.layer.places.flatMap((root) => root.children?.get("services")?.children?.get(name) ?? []);
    if (!parent) return { service, places };

    const report = reader.report.on(...from.layer.places).at("services", name, "extends");
    const link = `${name} (${reader.shown(from.path)})`;
    if (chain.includes(link)) report.fail(`services extend each other in a circle: ${[...chain, link].join(" -> ")}`);
    if (chain.length >= limits.nesting) report.fail(`extends goes deeper than the limit of ${limits.nesting} levels`);

    let source = from;
    if (parent.file) {
      const path = absolutePath(parent.file, from.setting.folder, from.setting.lookup("HOME"));
      const setting = { ...from.setting, folder: dirname(path) };
      source = others.get(path) ?? {
        path,
        setting,
        layer: mergeLayers(reader.layers(path, setting, report.at("file"))),
      };
      others.set(path, source);
    }
    const known = source.layer.file.services ?? {};
    if (!own(known, parent.service))
      report.fail(
        `${reader.shown(source.path)} has no service ${quote(parent.service)}${suggestion(parent.service, Object.keys(known))}`,
      );

    const base = extend(parent.service, source, [...chain, link]);
    reader.budget.spendOnCopy(base.service, report);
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
