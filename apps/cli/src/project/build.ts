import { spawn } from "node:child_process";
import { setMaxListeners } from "node:events";
import { createInterface } from "node:readline";
import type { Build } from "@baton/compose";
import { canonical, duration, type ImageSummary } from "@baton/core";
import pMap from "p-map";
import { CliError } from "../cli-error.ts";
import { printNote } from "../terminal/output.ts";
import { oneLine, prefixed } from "../terminal/text.ts";
import { BuildLog } from "./build-log.ts";
import { enginePlatform, inspectLocal, tryDocker } from "./docker.ts";
import { nameFor } from "./platforms.ts";
import { Progress } from "./progress.ts";

const BUILDS_AT_ONCE = 8;

const needsBuildx = /^--(build-context|cache-to|no-cache-filter|allow|provenance|sbom)=/;
const needsBuildKit = /^--(secret|ssh)=/;

/** One platform's image on this machine's engine. */
export interface LocalImage {
  name: string;
  summary: ImageSummary;
}

interface Job {
  builds: Build[];
  platform: string;
  /** The first is the one that is inspected afterwards. */
  names: Set<string>;
  /** By the name of an additional context. */
  bases: Map<string, Job>;
}

class Builder {
  readonly #progress = new Progress();
  readonly #stop = new AbortController();
  readonly #native: string;
  readonly #hasBuildx: boolean;

  constructor(native: string, hasBuildx: boolean) {
    this.#native = native;
    this.#hasBuildx = hasBuildx;
    setMaxListeners(0, this.#stop.signal);
  }

  /** Each job comes after its bases. The first failure ends the others. */
  async run(jobs: Job[]): Promise<Map<Job, LocalImage>> {
    const results = new Map<Job, Promise<LocalImage>>();
    const build = (job: Job): Promise<LocalImage> => {
      const bases = Promise.all([...job.bases.values()].map((base) => results.get(base)!));
      const built = bases.then(() => this.#build(job));
      results.set(job, built);
      return built;
    };
    const images = await pMap(jobs, build, { concurrency: BUILDS_AT_ONCE }).finally(() => this.#stop.abort());
    return new Map(jobs.map((job, i) => [job, images[i]!]));
  }

  #argumentsOf({ builds: [build], platform, names, bases }: Job): string[] {
    const flags = [
      ...build!.recipe.flags,
      ...[...bases].map(([name, base]) => `--build-context=${name}=docker-image://${[...base.names][0]}`),
      ...[...names].map((name) => `--tag=${name}`),
      ...(platform === this.#native && !process.env.DOCKER_DEFAULT_PLATFORM ? [] : [`--platform=${platform}`]),
    ];
    if (this.#hasBuildx) return ["buildx", "build", "--load", "--progress=plain", ...flags, build!.recipe.context];
    const flag = flags.find((one) => needsBuildx.test(one))?.replace(/=.*/s, "");
    if (flag)
      throw new CliError(
        `The build of ${build!.service} needs ${flag}, which only buildx has.`,
        1,
        "Install Docker's buildx plugin.",
      );
    return ["build", ...flags, build!.recipe.context];
  }

  async #build(job: Job): Promise<LocalImage> {
    const { recipe } = job.builds[0]!;
    const services = job.builds.map(({ service }) => service).join(", ");
    const label = job.platform === this.#native ? services : `${services} (${job.platform})`;
    const [began, log] = [performance.now(), new BuildLog()];
    const env: NodeJS.ProcessEnv = { BUILDX_NO_DEFAULT_ATTESTATIONS: "1", ...process.env, ...recipe.env };
    if (recipe.flags.some((flag) => needsBuildKit.test(flag))) env.DOCKER_BUILDKIT = "1";
    const child = spawn("docker", this.#argumentsOf(job), { env, signal: this.#stop.signal });
    this.#progress.step(label, "building");
    child.stdin.on("error", () => {}).end(recipe.inline);
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        const step = log.add(line);
        if (step && !this.#stop.signal.aborted) this.#progress.step(label, step);
      });
    }
    const code = await new Promise((resolve) => child.on("close", resolve).on("error", resolve));
    this.#stop.signal.throwIfAborted();
    const [name = ""] = job.names;
    const summary = code === 0 ? await inspectLocal(name, job.platform) : undefined;
    if (!summary) {
      printNote(prefixed(`${label} | `, log.tail.join("\n")).join("\n"));
      const where = log.suspect ? ` at ${oneLine(log.suspect).slice(0, 300)}` : "";
      const failure = new CliError(`The build of ${label} failed${where}.`, 1, "Nothing was deployed.");
      this.#stop.abort(failure);
      throw failure;
    }
    if (summary.platform && summary.platform !== job.platform)
      throw new CliError(
        `The build of ${services} gave an image for ${summary.platform}, not ${job.platform}.`,
        1,
        "Install Docker's buildx plugin, and check the Dockerfile's FROM.",
      );
    this.#progress.end(label, `Built ${name} for ${job.platform} in ${duration(performance.now() - began)}.`);
    return { name, summary };
  }
}

/**
 * Builds `wanted` side by side, each for the platforms given, or with none for this machine's. `all` are the project's
 * builds, of which the wanted ones may start from others. Returns each one's images by its `image`.
 */
export async function buildImages(all: Build[], wanted: Map<Build, string[]>): Promise<Map<string, LocalImage[]>> {
  const [native, buildx] = await Promise.all([enginePlatform(), tryDocker(["buildx", "version"])]);
  const jobs = new Map<string, Job>();
  const jobFor = (build: Build, platform: string, platforms: string[]): Job => {
    const bases = Object.entries(build.recipe.serviceContexts).map(([name, service]) => {
      const base = all.find((one) => one.service === service)!;
      return [name, jobFor(base, platform, wanted.get(base)?.length ? wanted.get(base)! : platforms)] as const;
    });
    const key = canonical([build.recipe, platform]);
    const job = jobs.get(key) ?? { builds: [], platform, names: new Set(), bases: new Map(bases) };
    jobs.set(key, job);
    if (!job.builds.includes(build)) job.builds.push(build);
    for (const name of [build.image, build.localName, ...build.tags]) job.names.add(nameFor(name, platform, platforms));
    return job;
  };
  const planned = [...wanted].map(([build, given]) => {
    const platforms = given.length > 0 ? given : [native];
    return [build.image, platforms.map((platform) => jobFor(build, platform, platforms))] as const;
  });
  const hasBuildx = buildx !== undefined && process.env.DOCKER_BUILDKIT !== "0";
  const built = await new Builder(native, hasBuildx).run([...jobs.values()]);
  return new Map(planned.map(([image, own]) => [image, own.map((job) => built.get(job)!)]));
}
