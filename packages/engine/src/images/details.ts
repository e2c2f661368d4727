import { randomBytes } from "node:crypto";
import type Docker from "dockerode";
import { removeTemporary } from "../containers/files.ts";
import { postUnstarted } from "../containers/post.ts";
import type { ImageDetails } from "../engine.ts";
import { ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { isDescribed, type Located } from "./identity.ts";

type Config = Pick<Docker.ContainerCreateOptions, "Volumes" | "Healthcheck">;

const archAliases: Record<string, string> = { x86_64: "amd64", aarch64: "arm64" };

function isFor({ Os, Architecture }: Docker.ImageInspectInfo, platform: string | undefined): boolean {
  const [os, arch] = platform?.split("/") ?? [];
  return !arch || (os === Os && (archAliases[arch] ?? arch) === Architecture);
}

/** What an image declares. Unset if the engine cannot make a container of it for that platform. */
export async function detailsOf(
  client: Client,
  { image, reference }: Located,
  platform: string | undefined,
): Promise<ImageDetails | undefined> {
  const isKnown = isDescribed(image) && isFor(image, platform);
  const config = isKnown ? ((image.Config ?? {}) as Config) : await configOfContainer(client, reference, platform);
  if (!config) return undefined;
  const { Volumes, Healthcheck } = config;
  return {
    volumePaths: Object.keys(Volumes ?? {}).toSorted(),
    hasCheck: Healthcheck?.Test?.[0]?.startsWith("CMD") || undefined,
    checkIntervalMs: Healthcheck?.Interval ? Healthcheck.Interval / 1e6 : undefined,
  };
}

/** An image that the engine does not describe may still run. A container that is never started shows its config. */
async function configOfContainer(
  client: Client,
  image: string,
  platform: string | undefined,
): Promise<Config | undefined> {
  const name = `baton-image-probe-${randomBytes(6).toString("hex")}`;
  const id = await postUnstarted(client, name, { image, platform }).catch(ignoring(400, 404, 500));
  if (id === undefined) return undefined;
  const container = client.call(`inspect ${image}`, (docker) => docker.getContainer(id).inspect());
  return (await container.finally(() => removeTemporary(client, id))).Config as Config;
}
