// Decides what becomes of each relative bind: a path on the node, content of the release, or data.
import { statSync } from "node:fs";
import { relative } from "node:path";
import type { Destination } from "@baton/api/client";
import { type Mount, projectVolumeName, type ServiceSpec, shippedPin, type StackSpec } from "@baton/core";
import { CliError } from "../cli-error.ts";
import type { StackFiles } from "../stack-files.ts";
import type { Cargo } from "./cargo.ts";
import { filesCargo, listFiles, type Listing } from "./files.ts";
import { isWithin, withGitIgnore } from "./git-ignore.ts";

type Bind = Extract<Mount, { type: "bind" }>;

/** One of the project's paths, with all its mounts. */
interface Source {
  absolute: string;
  /** From the project's folder: `./site`. */
  path: string;
  uses: { service: string; mount: Bind }[];
  isWritten: boolean;
}

/** What a source's mounts become. `liveOn` is a node's id. */
type Fate = { onNode: string; liveOn?: string } | { content: string } | { volume: string; from: Source; pin: string };

export interface BindPlan {
  spec: StackSpec;
  /** What the nodes must have, with the services that mount it. */
  cargoes: { cargo: Cargo; services: string[]; isNew: boolean }[];
  warnings: string[];
}

export interface BindContext {
  stack: string;
  files: StackFiles;
  destination: Destination;
  /** The cluster's only node, if this command runs on it. */
  localNode?: string;
}

export function sourcesOf({ spec, folder, projectPaths }: StackFiles): Source[] {
  const sources = new Map<string, Source>();
  for (const [service, { template }] of Object.entries(spec.services)) {
    for (const mount of template.mounts) {
      if (mount.type !== "bind" || !projectPaths.has(mount.source)) continue;
      const rest = relative(folder, mount.source);
      const path = rest === "" ? "." : /^\.\.(\/|$)/.test(rest) ? rest : `./${rest}`;
      const source = sources.get(mount.source) ?? { absolute: mount.source, path, uses: [], isWritten: false };
      source.uses.push({ service, mount });
      source.isWritten ||= !mount.readOnly;
      sources.set(mount.source, source);
    }
  }
  // A folder comes before what is within it.
  return [...sources.values()].toSorted((a, b) => (a.absolute < b.absolute ? -1 : 1));
}

const isFile = ({ absolute }: Source): boolean => statSync(absolute, { throwIfNoEntry: false })?.isFile() === true;

/**
 * A path on a node that the stack already uses for this source. Data is also recognized from another checkout of the
 * project. What was only read live is not kept, since a copy serves as well.
 */
function pathInUse({ absolute, path, uses }: Source, { binds }: Destination): Destination["binds"][0] | undefined {
  const isSameData = ({ service, source, target, isWritten }: Destination["binds"][0]): boolean =>
    isWritten &&
    path.startsWith("./") &&
    source.endsWith(path.slice(1)) &&
    uses.some((use) => use.service === service && use.mount.target === (target ?? use.mount.target));
  return binds.find((bind) => bind.source === absolute && (bind.isWritten || !bind.liveOn)) ?? binds.find(isSameData);
}

class Planner {
  readonly fates = new Map<string, Fate>();
  readonly cargoes: BindPlan["cargoes"] = [];
  readonly warnings: string[] = [];
  readonly #context: BindContext;
  readonly #sources: Source[];

  constructor(context: BindContext) {
    this.#context = context;
    this.#sources = sourcesOf(context.files);
  }

  async decideAll(): Promise<void> {
    for (const source of this.#sources) this.fates.set(source.absolute, await this.#decide(source));
  }

  async #decide(source: Source): Promise<Fate> {
    const { destination, localNode } = this.#context;
    const { path, absolute } = source;
    const kept = pathInUse(source, destination);
    if (kept && !(localNode && kept.source === absolute))
      this.warnings.push(
        `${path} is not shipped: the stack already uses ${kept.source} on its node, and keeps that. To ship it, give it another name.`,
      );
    if (kept) return { onNode: kept.source, liveOn: kept.liveOn };

    const around = this.#sources.find((other) => other.isWritten && isWithin(other.absolute, absolute));
    const outer = around && !isFile(source) ? this.fates.get(around.absolute) : undefined;
    if (outer && "volume" in outer) return outer;
    if (outer && "onNode" in outer) return { ...outer, onNode: outer.onNode + absolute.slice(around!.absolute.length) };
    // Guarantee 8: data that was shipped stays in its volume, also for a command that runs on the node.
    const hasVolume = this.#filledFrom(this.#volumeOf(source)).length > 0;
    if (localNode && !(source.isWritten && hasVolume)) return { onNode: absolute, liveOn: localNode };

    const mayBeCreated = source.isWritten && source.uses.some(({ mount }) => mount.createHostPath);
    if (!mayBeCreated && !statSync(absolute, { throwIfNoEntry: false }))
      throw new CliError(
        `${source.uses[0]!.service} mounts ${path}, which does not exist.`,
        2,
        "Create it, or give an absolute path for one on the node.",
      );
    return source.isWritten ? this.#data(source) : this.#content(source);
  }

  /** A file that this checkout lacks is still a file, if it was shipped as one. */
  #volumeOf(source: Source): string {
    const [file, folder] = (["file", "folder"] as const).map((kind) =>
      projectVolumeName(this.#context.stack, source.path, kind),
    );
    const wasFile = !statSync(source.absolute, { throwIfNoEntry: false }) && this.#filledFrom(file!).length > 0;
    return isFile(source) || wasFile ? file! : folder!;
  }

  #filledFrom(volume: string): string[] {
    const { filled, files } = this.#context.destination;
    const own = [filled, files]
      .map((list) => list.filter((one) => one.volume === volume))
      .find((list) => list.length > 0);
    return own?.map(({ pin }) => pin) ?? [];
  }

  #within({ absolute }: Source, test: (other: Source) => boolean): string[] {
    const inner = this.#sources.filter((other) => isWithin(absolute, other.absolute) && !isFile(other) && test(other));
    return inner.map((other) => relative(absolute, other.absolute));
  }

  #pinOf({ kind, digest }: Cargo): string {
    return shippedPin(kind, this.#context.stack, digest);
  }

  #ship(cargo: Cargo, { uses }: Source): string {
    const pin = this.#pinOf(cargo);
    const isNew = !this.#context.destination.files.some((file) => file.pin === pin);
    this.cargoes.push({ cargo, services: [...new Set(uses.map(({ service }) => service))], isNew });
    return pin;
  }

  async #content(source: Source): Promise<Fate> {
    const data = this.#within(source, ({ isWritten }) => isWritten);
    const listing = listFiles(source.path, source.absolute, { emptied: data, required: data });
    return { content: this.#ship(await filesCargo(source.path, listing), source) };
  }

  async #data(source: Source): Promise<Fate> {
    const { files, destination } = this.#context;
    const { path, absolute } = source;
    const volume = this.#volumeOf(source);
    // The pin is part of the template, so a new one would restart the service for files that it never gets.
    const mounted = destination.files.findLast((file) => file.volume === volume)?.pin;
    const read = async (): Promise<[Listing, Cargo]> => {
      const required = this.#within(source, () => true);
      const listing = withGitIgnore(files.folder, absolute, (ignored) =>
        listFiles(path, absolute, { ignored, required }),
      );
      return [listing, await filesCargo(path, listing)];
    };
    const [listing, cargo] = await read().catch((error: unknown) => {
      if (mounted && error instanceof CliError) return [];
      throw error;
    });
    const pin = cargo && this.#pinOf(cargo);
    const filledFrom = this.#filledFrom(volume);
    if (filledFrom.some((one) => one !== pin)) {
      this.warnings.push(
        `${path} has changed, but it is data, so the volume ${volume} keeps what it has. If no service writes to it, mount it with :ro, and every deploy ships it.`,
      );
    } else if (filledFrom.length === 0 && listing?.kind === "file" && !listing.entries[1]!.source) {
      this.warnings.push(
        `${path} starts empty, since git ignores it and a service writes to it. To ship it, mount it with :ro.`,
      );
    }
    if (cargo && (mounted ?? pin) === pin) this.#ship(cargo, source);
    return { volume, from: source, pin: mounted ?? pin! };
  }
}

function rewrite(spec: ServiceSpec, fates: Map<string, Fate>, sources: Source[]): ServiceSpec {
  let { livePaths } = spec;
  const mounts = spec.template.mounts.map((mount): Mount => {
    const fate = mount.type === "bind" ? fates.get(mount.source) : undefined;
    if (!fate || mount.type !== "bind") return mount;
    const { target, readOnly, source } = mount;
    if ("onNode" in fate) {
      if (fate.liveOn) livePaths = { node: fate.liveOn, sources: [...(livePaths?.sources ?? []), fate.onNode] };
      return { ...mount, source: fate.onNode };
    }
    if ("content" in fate) {
      const { path } = sources.find(({ absolute }) => absolute === source)!;
      return { type: "bind", source: path, target, readOnly, project: { path, pin: fate.content } };
    }
    const [project, subpath] = [
      { path: fate.from.path, pin: fate.pin },
      relative(fate.from.absolute, source) || undefined,
    ];
    return { type: "volume", source: fate.volume, target, readOnly, noCopy: true, subpath, project };
  });
  return { ...spec, livePaths, template: { ...spec.template, mounts } };
}

/** Reads the project's files, and ships nothing. */
export async function planBinds(context: BindContext): Promise<BindPlan> {
  const planner = new Planner(context);
  await planner.decideAll();
  const sources = sourcesOf(context.files);
  const services = Object.entries(context.files.spec.services).map(
    ([name, spec]) => [name, rewrite(spec, planner.fates, sources)] as const,
  );
  return { spec: { services: Object.fromEntries(services) }, cargoes: planner.cargoes, warnings: planner.warnings };
}
