import type { ImageDetails } from "../engine.ts";
import { duration, type ImageLookup, type RegistryCredential, registryOf } from "@baton/core";
import type Docker from "dockerode";
import { ignoring, oneLine, refused, StatusError } from "../errors.ts";
import { jsonLines } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { familiarName, isImageId, parseReference } from "./reference.ts";
import { registryProblem } from "./registry-problem.ts";

/** How long a registry gets to answer, by what the engine has under that name. */
const registryPatienceMs = { built: 2000, either: 5000, pulled: 10_000, nothing: 25_000 };
const pullSilenceMs = 120_000;
const pullTimeoutMs = 3_600_000;

const notAReference = (image: string): string =>
  oneLine(`"${image}" is not an image reference. Write it as [REGISTRY/]name[:TAG], with the name in lower case.`);

function inspectImage(client: Client, image: string): Promise<Docker.ImageInspectInfo | undefined> {
  return client.call(`inspect ${image}`, (docker) => docker.getImage(image).inspect()).catch(ignoring(404));
}

function authFor(image: string, credential: RegistryCredential | undefined): object | undefined {
  if (!credential) return undefined;
  const registry = registryOf(image);
  return {
    username: credential.username,
    password: credential.password,
    identitytoken: credential.identityToken,
    serveraddress: registry === "docker.io" ? "https://index.docker.io/v1/" : registry,
  };
}

export async function lookUpImage(
  client: Client,
  image: string,
  { localOnly, credential }: { localOnly: boolean; credential?: RegistryCredential },
): Promise<ImageLookup> {
  const reference = parseReference(image);
  if (!reference) return { found: "nowhere", message: notAReference(image) };
  const local = await inspectImage(client, image);
  if (localOnly || isImageId(image)) {
    return local
      ? { found: "local", pinned: local.Id }
      : { found: "nowhere", message: `The image ${image} is not on the engine. Build or load it there.` };
  }

  const { origin, pulledAs } = originOf(local, reference);
  const patienceMs = registryPatienceMs[origin];
  const answer = await askRegistry(client, image, credential, patienceMs);
  if ("digest" in answer) return { found: "registry", pinned: `${reference.repository}@${answer.digest}` };

  const { what, next } = registryProblem(image, answer.reason, credential !== undefined);
  if (!local) return { found: "nowhere", message: oneLine(`The image ${image} was not found: ${what}. ${next}`) };
  return {
    found: "local",
    // The digest is what the registry would have said, so its outage alone replaces no task.
    pinned: pulledAs ? `${reference.repository}@${pulledAs}` : local.Id,
    note: oneLine(`Using the engine's own copy of ${image}: ${what}.`),
  };
}

function originOf(
  local: Docker.ImageInspectInfo | undefined,
  { repository, digest }: { repository: string; digest?: string },
): { origin: keyof typeof registryPatienceMs; pulledAs?: string } {
  if (!local) return { origin: "nothing" };
  if (digest) return { origin: "pulled", pulledAs: digest };
  const prefix = `${familiarName(repository)}@`;
  const pulledAs = local.RepoDigests?.find((name) => name.startsWith(prefix))?.slice(prefix.length);
  if (!pulledAs) return { origin: "built" };
  // The containerd image store lists every image's id as a digest, also that of one which no registry has seen.
  return pulledAs === local.Id ? { origin: "either" } : { origin: "pulled", pulledAs };
}

async function askRegistry(
  client: Client,
  image: string,
  credential: RegistryCredential | undefined,
  patienceMs: number,
): Promise<{ digest: string } | { reason: string }> {
  const signal = AbortSignal.timeout(patienceMs);
  const options = { authconfig: authFor(image, credential) };
  try {
    const { Descriptor } = await client.call(
      `look up ${image}`,
      (docker) => docker.getImage(image).distribution(options),
      { signal },
    );
    return { digest: Descriptor.digest };
  } catch (error) {
    if (error instanceof StatusError) return { reason: error.reason };
    if (signal.aborted) return { reason: `no answer within ${duration(patienceMs)}` };
    throw error;
  }
}

export async function ensureImage(
  client: Client,
  image: string,
  options: { platform?: string; credential?: RegistryCredential },
): Promise<ImageDetails> {
  if (!parseReference(image)) throw refused(notAReference(image));
  let found = await inspectImage(client, image);
  const wasMissing = !found || undefined;
  if (!isImageId(image) && !(found && isFor(found, options.platform))) {
    await pull(client, image, options);
    found = await inspectImage(client, image);
  }
  if (!found) throw refused(`The image ${image} is not on this engine. Build or load it there, and deploy again.`);
  const { Volumes, Healthcheck } = (found.Config ?? {}) as Pick<
    Docker.ContainerCreateOptions,
    "Volumes" | "Healthcheck"
  >;
  const hasCheck = Healthcheck?.Test?.[0]?.startsWith("CMD") || undefined;
  const checkIntervalMs = Healthcheck?.Interval ? Healthcheck.Interval / 1e6 : undefined;
  return { volumePaths: Object.keys(Volumes ?? {}).toSorted(), wasMissing, hasCheck, checkIntervalMs };
}

const archAliases: Record<string, string> = { x86_64: "amd64", aarch64: "arm64" };

function isFor({ Os, Architecture }: Docker.ImageInspectInfo, platform: string | undefined): boolean {
  const [os, arch] = platform?.split("/") ?? [];
  return !arch || (os === Os && (archAliases[arch] ?? arch) === Architecture);
}

async function pull(
  client: Client,
  image: string,
  { platform, credential }: { platform?: string; credential?: RegistryCredential },
): Promise<void> {
  const stalled = new AbortController();
  const silence = setTimeout(() => stalled.abort(), pullSilenceMs);
  const follow = async (docker: Docker): Promise<string | undefined> => {
    const stream = await docker.pull(image, { authconfig: authFor(image, credential), ...(platform && { platform }) });
    // The status is 200 once the pull has begun, so a failure is a message in the stream.
    for await (const message of jsonLines<{ error?: string; errorDetail?: { message?: string } }>(stream)) {
      silence.refresh();
      const failure = message.errorDetail?.message ?? message.error;
      if (failure) return failure;
    }
    return undefined;
  };
  const failure = await client
    .call(`pull ${image}`, follow, { timeoutMs: pullTimeoutMs, signal: stalled.signal })
    .catch((error: unknown) => {
      if (error instanceof StatusError) return error.reason;
      if (stalled.signal.aborted) return `no answer for ${duration(pullSilenceMs)}`;
      throw error;
    })
    .finally(() => clearTimeout(silence));
  if (failure === undefined) return;
  const { what, next } = registryProblem(image, failure, credential !== undefined);
  throw refused(`Could not pull ${image}: ${what}. ${next}`);
}
