import type { EnsureOptions, ImageDetails, LookUpOptions } from "../engine.ts";
import {
  duration,
  type ImageLookup,
  isShipped,
  parseShippedPin,
  type RegistryCredential,
  registryOf,
} from "@baton/core";
import type Docker from "dockerode";
import { oneLine, refused, StatusError } from "../errors.ts";
import { jsonLines } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { detailsOf } from "./details.ts";
import { fingerprintOf, inspectImage, locateImage } from "./identity.ts";
import { familiarName, isImageId, parseReference } from "./reference.ts";
import { registryProblem } from "./registry-problem.ts";

/** How long to wait for a registry, by where the engine's own copy of the image came from. */
const registryTimeoutMs = { built: 2000, either: 5000, pulled: 10_000, nothing: 25_000 };
const pullSilenceMs = 120_000;
const pullTimeoutMs = 3_600_000;

const notAReference = (image: string): string =>
  oneLine(`"${image}" is not an image reference. Write it as [REGISTRY/]name[:TAG], with the name in lower case.`);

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

/** A registry refuses an expired login even for a public image, so a refusal is followed by a try without the login. */
async function withOrWithoutLogin<Answer extends { reason?: string }>(
  image: string,
  credential: RegistryCredential | undefined,
  ask: (credential: RegistryCredential | undefined) => Promise<Answer>,
): Promise<Answer> {
  const answer = await ask(credential);
  if (!credential || answer.reason === undefined) return answer;
  if (registryProblem(image, answer.reason, true).kind !== "denied") return answer;
  const anonymous = await ask(undefined);
  return anonymous.reason === undefined ? anonymous : answer;
}

export async function lookUpImage(
  client: Client,
  image: string,
  { localOnly, credential, skipsRegistry, hasFallback }: LookUpOptions,
): Promise<ImageLookup> {
  const reference = parseReference(image);
  if (!reference) return { found: "nowhere", message: notAReference(image) };
  const local = await inspectImage(client, image);
  const { origin, pulledAs } = originOf(local, reference);
  const isLocal = localOnly || isImageId(image);
  const shippedFor = (local?.RepoTags ?? []).flatMap((tag) => parseShippedPin(tag)?.stack ?? []);
  const ownCopy = local && {
    found: "local" as const,
    // Pin by the digest that the registry gave earlier, so that an outage of the registry restarts no task.
    pinned: pulledAs && !isLocal ? `${reference.repository}@${pulledAs}` : local.Id,
    fingerprint: fingerprintOf(local),
    ...(shippedFor.length > 0 && { shippedFor }),
  };
  if (isLocal || skipsRegistry)
    return ownCopy ?? { found: "nowhere", message: `The image ${image} is not on the engine. Build or load it there.` };

  const timeoutMs = registryTimeoutMs[origin === "nothing" && hasFallback ? "pulled" : origin];
  const answer = await withOrWithoutLogin(image, credential, (login) => askRegistry(client, image, login, timeoutMs));
  if (answer.reason === undefined) return { found: "registry", pinned: `${reference.repository}@${answer.digest}` };

  const { kind, what, next } = registryProblem(image, answer.reason, credential !== undefined);
  const registry = { kind, what: oneLine(what) };
  if (ownCopy) return { ...ownCopy, registry, note: oneLine(`Using the engine's own copy of ${image}: ${what}.`) };
  return { found: "nowhere", registry, message: oneLine(`The image ${image} was not found: ${what}. ${next}`) };
}

function originOf(
  local: Docker.ImageInspectInfo | undefined,
  { repository, digest }: { repository: string; digest?: string },
): { origin: keyof typeof registryTimeoutMs; pulledAs?: string } {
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
  timeoutMs: number,
): Promise<{ digest: string; reason?: undefined } | { reason: string }> {
  const signal = AbortSignal.timeout(timeoutMs);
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
    if (signal.aborted) return { reason: `no answer within ${duration(timeoutMs)}` };
    throw error;
  }
}

export async function ensureImage(
  client: Client,
  image: string,
  { platform, credential, fingerprint }: EnsureOptions,
): Promise<ImageDetails> {
  if (!parseReference(image)) throw refused(notAReference(image));
  let located = await locateImage(client, image, fingerprint);
  let details = located && (await detailsOf(client, located, platform));
  const wasMissing = !located || undefined;
  if (!details && !isImageId(image) && !isShipped(image)) {
    const { reason } = await withOrWithoutLogin(image, credential, async (login) => ({
      reason: await pull(client, image, platform, login),
    }));
    if (reason !== undefined) {
      const { what, next } = registryProblem(image, reason, credential !== undefined);
      throw refused(`Could not pull ${image}: ${what}. ${next}`);
    }
    located = await locateImage(client, image);
    details = located && (await detailsOf(client, located, platform));
  }
  if (!located) throw refused(`The image ${image} is not on this engine. Build or load it there, and deploy again.`);
  if (!details) {
    throw refused(
      `The engine's copy of ${image} is incomplete, or is not for ${platform ?? "its platform"}. Build or load it again.`,
    );
  }
  return { ...details, wasMissing, localId: located.reference === image ? undefined : located.reference };
}

/** Returns why it failed, if it did. */
async function pull(
  client: Client,
  image: string,
  platform: string | undefined,
  credential: RegistryCredential | undefined,
): Promise<string | undefined> {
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
  return client
    .call(`pull ${image}`, follow, { timeoutMs: pullTimeoutMs, signal: stalled.signal })
    .catch((error: unknown) => {
      if (error instanceof StatusError) return error.reason;
      if (stalled.signal.aborted) return `no answer for ${duration(pullSilenceMs)}`;
      throw error;
    })
    .finally(() => clearTimeout(silence));
}
