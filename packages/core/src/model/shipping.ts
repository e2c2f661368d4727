// Images and project files that reach the nodes with no registry. Project files travel as an image of one layer, so
// that they are pinned, kept, copied and removed as images are.
import { z } from "zod";

const GiB = 2 ** 30;

export const shippingLimits = {
  /** Of the layers that are sent, unpacked. */
  imageBytes: 32 * GiB,
  layers: 127,
  configBytes: 512 * 1024,
  /** Of one bind. */
  filesBytes: GiB,
  files: 100_000,
} as const;

export const shippedKinds = ["image", "file", "folder"] as const;
export type ShippedKind = (typeof shippedKinds)[number];

/** In the layer of project files: the folder itself, or the folder that holds a single file. */
export const FILES_ROOT = "content";
export const SINGLE_FILE = "file";

const pinPattern = /^zz-baton\.invalid\/(image|file|folder):([a-zA-Z0-9][\w.-]{0,62})-[0-9a-f]{32}$/;

/** It is also the image's tag on the nodes. It names the stack, so no stack can replace or mount another's. */
export const ShippedPin = z.string().regex(pinPattern, "expected the pin that a shipment gave");

export const shippedPin = (kind: ShippedKind, stack: string, digest: string): string =>
  `zz-baton.invalid/${kind}:${stack}-${digest.slice(0, 32)}`;

/** In a plan, the digest of an image that has yet to be built. */
export const UNBUILT_DIGEST = "0".repeat(32);

export function parseShippedPin(pinned: string | undefined): { kind: ShippedKind; stack: string } | undefined {
  const [, kind, stack] = pinPattern.exec(pinned ?? "") ?? [];
  return stack === undefined ? undefined : { kind: kind as ShippedKind, stack };
}

export const isShipped = (pinned: string | undefined): pinned is `zz-baton.invalid/${string}` =>
  parseShippedPin(pinned) !== undefined;

export const Sha256 = z.string().regex(/^sha256:[0-9a-f]{64}$/, "expected sha256: and 64 hex digits");

/** A layer as bytes. `diffId` is the digest of its tar archive, and `digest` that of the bytes, which may be compressed. */
export const Layer = z.strictObject({
  diffId: Sha256,
  digest: Sha256,
  size: z.int().nonnegative(),
  isGzip: z.boolean(),
});
export type Layer = z.infer<typeof Layer>;

/** A layer that a node has. `alias` is the digest by which the last client's engine knew it. */
export type HeldLayer = Layer & { alias?: string };

/** What an engine shows of an image. The containerd store shows no platform and no layers for a foreign one. */
export interface ImageSummary {
  id: string;
  platform?: string;
  /** Their diff ids, the lowest first. */
  layers: string[];
  fingerprint?: string;
}

/** An image to load. The bytes of `sent` follow, one layer after another. */
export interface ImageLoad {
  pin: string;
  /** Its configuration, in base64. */
  config: string;
  /** The lowest layers, which the engine has already. */
  base: Layer[];
  sent: Layer[];
}

/** The two calls that carry an image's bytes. */
export interface ImageStreams {
  /** Loads all of the image or nothing: if `bytes` throws, the engine keeps no image. */
  loadImage(load: ImageLoad, bytes: AsyncIterable<Uint8Array>): Promise<void>;
  /** The archive that `docker save` writes. */
  saveImage(image: string): AsyncIterable<Uint8Array>;
}

/** How many layers, from the lowest up, two images have in common. An engine reuses no others. */
export function sharedLayerCount(a: string[], b: string[]): number {
  const count = a.findIndex((layer, i) => layer !== b[i]);
  return count < 0 ? a.length : count;
}
