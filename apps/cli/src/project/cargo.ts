// What a shipment carries, and how to get its layers from this machine.
import { createHash } from "node:crypto";
import { pipeline } from "node:stream";
import { createGzip } from "node:zlib";
import type { ShipmentOffer } from "@baton/api/client";
import { canonical, type HeldLayer, type ImageSummary, shippingLimits } from "@baton/core";
import {
  digestsOfBase,
  type ExportedImage,
  parseConfig,
  readSavedImage,
  type Spool,
  type SpooledBlob,
} from "@baton/engine/archive";
import { summaryOf } from "@baton/engine/identity";
import { CliError } from "../cli-error.ts";
import type { LocalImage } from "./build.ts";
import { dockerOutput } from "./docker.ts";
import { canReceivePush, receivePush } from "./push-receiver.ts";

export interface Cargo extends Pick<ShipmentOffer, "kind" | "name" | "digest" | "variants"> {
  /** Each layer above `base` can be read. */
  export(variant: number, base: HeldLayer[], spool: Spool): Promise<ExportedImage>;
}

/** The fastest level, which already saves most of what gzip can. */
export const gzipped = (bytes: AsyncIterable<Uint8Array>, spool: Spool): Promise<SpooledBlob> =>
  spool.add(pipeline(bytes, createGzip({ level: 1, chunkSize: 256 * 1024 }), () => {}));

const saved = (id: string, spool: Spool, unwanted?: Set<string>): Promise<ExportedImage> =>
  readSavedImage(dockerOutput(["save", id]), spool, (digest) => unwanted?.has(digest) === true);

async function exportImage(image: ImageSummary, base: HeldLayer[], spool: Spool): Promise<ExportedImage> {
  const unwanted = digestsOfBase(base, image.layers);
  const pushed = (await canReceivePush()) ? await receivePush(image, spool, unwanted) : undefined;
  return pushed ?? saved(image.id, spool, unwanted);
}

/** For an image that its engine does not describe: the archive shows what `docker inspect` would. */
function summaryOfArchive(id: string, { config }: ExportedImage): ImageSummary {
  const { os, architecture, variant, created, config: settings, rootfs } = parseConfig(config)!;
  const inspected = {
    Id: id,
    Os: os,
    Architecture: architecture,
    Variant: variant,
    Created: created,
    Config: settings,
  };
  return summaryOf({ ...inspected, RootFS: { Layers: rootfs.diff_ids } } as never);
}

/** `images` are the same image for different platforms. `spool` must outlive the cargo. */
export async function imageCargo(name: string, images: LocalImage[], spool: Spool): Promise<Cargo> {
  const archives: (ExportedImage | undefined)[] = [];
  const variants: Cargo["variants"] = [];
  for (const { summary } of images) {
    const archive = summary.platform ? undefined : await saved(summary.id, spool);
    archives.push(archive);
    variants.push((archive ? summaryOfArchive(summary.id, archive) : summary) as Required<ImageSummary>);
  }
  if (variants.some(({ layers }) => layers.length > shippingLimits.layers))
    throw new CliError(`${name} has more than the limit of ${shippingLimits.layers} layers.`, 2, "Merge some steps.");
  const digest = createHash("sha256")
    .update(canonical(variants.map(({ fingerprint }) => fingerprint).toSorted()))
    .digest("hex");
  return {
    kind: "image",
    name,
    digest,
    variants,
    export: async (variant, base, into) => archives[variant] ?? exportImage(variants[variant]!, base, into),
  };
}
