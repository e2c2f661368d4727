import { hostname } from "node:os";
import { relative } from "node:path";
import type { Client, Destination } from "@baton/api/client";
import type { Build } from "@baton/compose";
import {
  closestPlatform,
  type Constraint,
  type ServiceSpec,
  shippedPin,
  type StackSpec,
  UNBUILT_DIGEST,
} from "@baton/core";
import { Spool } from "@baton/engine/archive";
import { hostId } from "@baton/store/host-id";
import { isNotFound } from "../api/failures.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import type { StackFiles } from "../stack-files.ts";
import { warn } from "../terminal/output.ts";
import { planBinds, sourcesOf } from "./binds.ts";
import { buildImages, type LocalImage } from "./build.ts";
import { imageCargo } from "./cargo.ts";
import { inspectLocal, tryDocker } from "./docker.ts";
import { nameFor, nodeOf, normalPlatform, platformsToBuild } from "./platforms.ts";
import { ship } from "./ship.ts";

export interface DeliveryOptions {
  /** True builds all that has `build`, and false nothing. */
  build?: boolean;
  /** Builds and ships nothing, and notes what it would. */
  isPlan: boolean;
}

class OldServerError extends CliError {
  constructor() {
    super("The server's Baton is too old to take images or files.", 1, "Upgrade it with baton setup.");
  }
}

/** A socket in a container or a virtual machine can lead to the node's engine too, so the host's name must match. */
async function localNodeOf({ onlyNode }: Destination): Promise<string | undefined> {
  if (!onlyNode?.host) return undefined;
  if (onlyNode.host === hostId()) return onlyNode.id;
  const engine = await tryDocker(["info", "--format={{.ID}} {{.Name}}"]);
  return engine === `${onlyNode.engineId} ${hostname()}` ? onlyNode.id : undefined;
}

/** Gets what a deploy needs from this machine onto the nodes, and ties the spec to it. */
export class Delivery {
  spec: StackSpec;
  /** For a plan: what would be built and shipped. */
  readonly notes: { services: string[]; text: string; isBuild: boolean }[] = [];
  readonly #client: Client;
  readonly #stack: string;
  readonly #files: StackFiles;
  readonly #options: DeliveryOptions;
  #destination: Promise<Destination> | undefined;

  constructor(client: Client, stack: string, files: StackFiles, options: DeliveryOptions) {
    this.#client = client;
    this.#stack = stack;
    this.#files = files;
    this.#options = options;
    this.spec = files.spec;
  }

  /** Does what the files alone call for. Nothing is shipped until every build has succeeded. */
  async begin(): Promise<void> {
    const [stack, files, { build, isPlan }] = [this.#stack, this.#files, this.#options];
    const destination = sourcesOf(files).length > 0 ? await this.#describeForBinds() : undefined;
    const binds =
      destination && (await planBinds({ stack, files, destination, localNode: await localNodeOf(destination) }));
    for (const warning of binds?.warnings ?? []) warn(warning);
    this.spec = binds?.spec ?? this.spec;

    const images = [...new Set(files.builds.filter(({ isAlways }) => isAlways || build).map(({ image }) => image))];
    const supplied = await this.supply(images);
    for (const image of images.filter((one) => !supplied.includes(one))) {
      const running = (await this.#describe()).images.findLast((one) => one.image === image);
      if (running) this.#pin(image, running.pin, running.platforms);
      if (running) warn(`Keeping the ${image} that runs now, since this machine has none and --no-build was given.`);
    }
    for (const { cargo, services, isNew } of binds?.cargoes ?? []) {
      if (!isPlan) await ship(this.#client, stack, cargo, this.#placementsOf(services));
      else if (isNew) this.notes.push({ services, text: `ships ${cargo.name}`, isBuild: false });
    }
  }

  /** Builds these images, or takes them from this machine's engine, and ships them. Returns those that it could. */
  async supply(images: string[]): Promise<string[]> {
    const { builds } = this.#files;
    const toBuild = new Map<Build, string[]>();
    const local = new Map<string, LocalImage[]>();
    for (const image of images) {
      const build = builds.find((one) => one.image === image);
      if (build && this.#options.build !== false) toBuild.set(build, await this.#platformsOf(image, build));
      else local.set(image, await this.#findLocal(image, build));
    }
    if (this.#options.isPlan) for (const [build, platforms] of toBuild) await this.#planBuild(build, platforms);
    else if (toBuild.size > 0) for (const entry of await buildImages(builds, toBuild)) local.set(...entry);
    for (const [image, variants] of local) if (variants.length > 0) await this.#shipImage(image, variants);
    return images.filter((image) => local.get(image)?.length !== 0);
  }

  #describe(): Promise<Destination> {
    const placements = this.#placementsOf(Object.keys(this.spec.services));
    this.#destination ??= retryBriefly(() => this.#client.destination(this.#stack, { placements })).catch(
      (error: unknown) => Promise.reject(isNotFound(error) ? new OldServerError() : error),
    );
    return this.#destination;
  }

  /** A file with relative binds still deploys to a server that has not been upgraded yet. */
  #describeForBinds(): Promise<Destination | undefined> {
    return this.#describe().catch((error: unknown) => {
      if (!(error instanceof OldServerError)) throw error;
      warn(`${error.message} Until then, a relative bind means that same path on the node.`);
      return undefined;
    });
  }

  #placementsOf(services: string[]): Constraint[][] {
    return services.map((name) => this.spec.services[name]!.placement.constraints);
  }

  #usersOf(image: string): string[] {
    return Object.keys(this.spec.services).filter((name) => this.spec.services[name]!.template.image === image);
  }

  /** For each service that runs the image: its own platform, else those of its nodes. */
  async #platformsOf(image: string, build: Build | undefined): Promise<string[]> {
    const { platforms } = await this.#describe();
    const wanted = Object.values(this.spec.services).flatMap(({ template }, i) => {
      if (template.image !== image) return [];
      const { platform } = template.options;
      if (build) return platformsToBuild({ ...build, platform }, platforms[i]!);
      return platform ? normalPlatform(platform) : platforms[i]!;
    });
    return [...new Set(wanted)].toSorted();
  }

  async #findLocal(image: string, build: Build | undefined): Promise<LocalImage[]> {
    const name = build?.localName ?? image;
    if (!(await inspectLocal(name))) return [];
    const platforms = await this.#platformsOf(image, build);
    const found = new Map<string | undefined, LocalImage>();
    for (const platform of platforms) {
      for (const one of new Set([name, build ? nameFor(name, platform, platforms) : name])) {
        const summary = await inspectLocal(one, platform);
        if (summary && !found.has(summary.fingerprint)) found.set(summary.fingerprint, { name: one, summary });
      }
    }
    return [...found.values()];
  }

  /** What a build will give is unknown, so the plan is made with the image that runs. */
  async #planBuild({ image, recipe }: Build, platforms: string[]): Promise<void> {
    const running = (await this.#describe()).images.findLast((one) => one.image === image);
    this.#pin(image, running?.pin ?? shippedPin("image", this.#stack, UNBUILT_DIGEST), running?.platforms);
    const from = recipe.context.startsWith("/") ? relative(process.cwd(), recipe.context) || "." : recipe.context;
    const text = `builds ${image} from ${from} for ${platforms.join(", ")}, and ships the layers that the nodes lack`;
    this.notes.push({ services: this.#usersOf(image), text, isBuild: true });
  }

  async #shipImage(image: string, variants: LocalImage[]): Promise<void> {
    const spool = new Spool();
    try {
      const cargo = await imageCargo(image, variants, spool);
      const [services, platforms] = [this.#usersOf(image), cargo.variants.map(({ platform }) => platform)];
      await this.#refuseForeign(image, platforms);
      const pin = shippedPin("image", this.#stack, cargo.digest);
      if (!this.#options.isPlan) await ship(this.#client, this.#stack, cargo, this.#placementsOf(services));
      else if (!(await this.#describe()).images.some((one) => one.pin === pin))
        this.notes.push({ services, text: `ships ${image} from this machine`, isBuild: false });
      this.#pin(image, pin, platforms);
    } finally {
      await spool.close();
    }
  }

  async #refuseForeign(image: string, has: string[]): Promise<void> {
    const { platforms } = await this.#describe();
    for (const [i, [name, { template }]] of Object.entries(this.spec.services).entries()) {
      const ofNodes = platforms[i]!;
      if (template.image !== image || template.options.platform || ofNodes.length === 0) continue;
      if (ofNodes.some((platform) => closestPlatform(nodeOf(platform), has))) continue;
      throw new CliError(
        `${image} is for ${has.join(", ")}, but the nodes of ${name} are ${ofNodes.join(", ")}.`,
        1,
        `Build it with --platform ${ofNodes[0]}, or set the service's platform if they emulate it.`,
      );
    }
  }

  #pin(image: string, pinnedImage: string, platforms: string[] | undefined): void {
    const pinned = (spec: ServiceSpec): ServiceSpec => ({
      ...spec,
      // Placement already goes by a service's own platform, and allows for emulation.
      imagePlatforms: spec.template.options.platform ? undefined : platforms,
      template: { ...spec.template, pinnedImage },
    });
    const entries = Object.entries(this.spec.services).map(
      ([name, spec]) => [name, spec.template.image === image ? pinned(spec) : spec] as const,
    );
    this.spec = { services: Object.fromEntries(entries) };
  }
}
