// An image's id is the digest of its config in the classic store, and of its manifest or index in the containerd store.
// So one image can have two ids in a cluster, and its pinned reference (a digest or an id) does not always find it.

import { createHash } from "node:crypto";
import { canonical, type ImageSummary, isShipped, platformOf } from "@baton/core";
import type Docker from "dockerode";
import { ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { parseReference } from "./reference.ts";

/** No registry has this name. It sorts last because `docker image prune -a` keeps only a used image's last tag. */
export const keptRepository = "zz-baton.invalid/kept";

const configFields = [
  "Cmd",
  "Entrypoint",
  "Env",
  "ExposedPorts",
  "Healthcheck",
  "Labels",
  "StopSignal",
  "User",
  "Volumes",
  "WorkingDir",
];

/** The pinned reference, with the characters and the length that a tag allows. */
export const keptTag = (pinned: string): string =>
  pinned
    .replace(/[^\w.-]+/g, "-")
    .slice(-128)
    .replace(/^[.-]+/, "");

/** A shipped image's pin is itself a tag of Baton's own. */
export const keptName = (pinned: string): string =>
  isShipped(pinned) ? pinned : `${keptRepository}:${keptTag(pinned)}`;

export function inspectImage(client: Client, image: string): Promise<Docker.ImageInspectInfo | undefined> {
  return client.call(`inspect ${image}`, (docker) => docker.getImage(image).inspect()).catch(ignoring(404));
}

/** The containerd store leaves every field empty for an image of another platform, or one that lacks a layer's blob. */
export const isDescribed = ({ Os, Architecture }: Docker.ImageInspectInfo): boolean => Boolean(Os && Architecture);

/** A digest of the layers and settings, which is the same in both stores. Unset if the engine does not show them. */
export function fingerprintOf(image: Docker.ImageInspectInfo): string | undefined {
  if (!isDescribed(image)) return undefined;
  // Engines differ in whether they list an empty field.
  const config = Object.entries(image.Config ?? {}).filter(
    ([field, value]) => configFields.includes(field) && value && Object.keys(value).length > 0,
  );
  const { Os, Architecture, RootFS, Created } = image;
  const parts = [Os, Architecture, RootFS?.Layers ?? [], Date.parse(Created) || 0, Object.fromEntries(config)];
  return createHash("sha256").update(canonical(parts)).digest("hex");
}

export function summaryOf(image: Docker.ImageInspectInfo): ImageSummary {
  const { Id: id, Os: os, Architecture: arch, RootFS } = image;
  const platform = isDescribed(image) ? platformOf({ os, arch }, (image as { Variant?: string }).Variant) : undefined;
  return { id, platform, layers: RootFS?.Layers ?? [], fingerprint: fingerprintOf(image) };
}

export interface Located {
  image: Docker.ImageInspectInfo;
  /** What the engine knows it by: the pin itself, or else its id here. */
  reference: string;
}

/** Finds an image by its pin, by Baton's tag for that pin, or by its fingerprint. */
export async function locateImage(client: Client, pinned: string, fingerprint?: string): Promise<Located | undefined> {
  if (!parseReference(pinned)) return undefined;
  const direct = await inspectImage(client, pinned);
  if (direct) return { image: direct, reference: pinned };
  const image =
    (await inspectImage(client, keptName(pinned))) ??
    (fingerprint === undefined ? undefined : await withFingerprint(client, fingerprint));
  return image && { image, reference: image.Id };
}

async function withFingerprint(client: Client, fingerprint: string): Promise<Docker.ImageInspectInfo | undefined> {
  for (const { Id } of await client.call("list images", (docker) => docker.listImages())) {
    const image = await inspectImage(client, Id);
    if (image && fingerprintOf(image) === fingerprint) return image;
  }
  return undefined;
}
