import { Constraint, Layer, limits, Sha256, shippedKinds, shippingLimits } from "@baton/core";
import { z } from "zod";
import { named } from "./basics.ts";

const Constraints = z.array(Constraint).max(100);

export const DestinationRequest = named("DestinationRequest", {
  placements: z.array(Constraints).max(limits.servicesPerStack).describe("The constraints of each service to build."),
});
export type DestinationRequest = z.input<typeof DestinationRequest>;

export const Destination = named("Destination", {
  platforms: z.array(z.array(z.string())).describe("For each of `placements`: the platforms of its nodes."),
  onlyNode: z
    .object({ id: z.string(), engineId: z.string(), host: z.string().optional() })
    .optional()
    .describe("Set if the cluster has one node, so that a client can tell whether it runs there."),
  images: z
    .array(z.object({ image: z.string(), pin: z.string(), platforms: z.array(z.string()).optional() }))
    .describe("The shipped images that the stack's services have now."),
  binds: z
    .array(
      z.object({
        service: z.string().describe("Its name within the stack."),
        source: z.string(),
        target: z.string().optional().describe("Unset if only a slot's pin remembers the path."),
        isWritten: z.boolean(),
        liveOn: z.string().optional().describe("The node's id, if it is mounted from the project there."),
      }),
    )
    .describe("The paths on nodes that the stack uses."),
  files: z
    .array(z.object({ path: z.string(), pin: z.string(), volume: z.string().optional() }))
    .describe("The project files that the stack's services mount now."),
  filled: z
    .array(z.object({ volume: z.string(), pin: z.string() }))
    .describe("The volumes that were filled from the project, and from what."),
});
export type Destination = z.infer<typeof Destination>;

const Variant = z.strictObject({
  id: Sha256,
  platform: z.string().regex(/^\w{1,20}(\/\w{1,20}){1,2}$/),
  layers: z.array(Sha256).max(shippingLimits.layers, `expected at most ${shippingLimits.layers} layers`),
  fingerprint: z.string().regex(/^[0-9a-f]{64}$/),
});

/** The first message of a shipment. */
export const ShipmentOffer = z
  .strictObject({
    kind: z.enum(shippedKinds),
    name: z.string().min(1).max(4096),
    /** What the client knows the content by. The stack, the kind and this make the pin. */
    digest: z.string().regex(/^[0-9a-f]{64}$/),
    /** The image for each platform. Project files have none. */
    variants: z.array(Variant).max(16).default([]),
    /** The constraints of each service that uses it. */
    placements: z.array(Constraints).min(1).max(limits.servicesPerStack).default([[]]),
    isWhole: z.boolean().default(false),
  })
  .refine(({ kind, variants }) => (kind === "image") === variants.length > 0, "expected variants for an image only");
export type ShipmentOffer = z.infer<typeof ShipmentOffer>;

/** The client's answer to `send`. The bytes of `layers` follow as binary messages, none of which spans two layers. */
export const ShipmentHead = z.strictObject({
  config: z.base64().default(""),
  layers: z.array(Layer).max(shippingLimits.layers),
  /** For each layer of the base: the digest by which the client's engine knows it. */
  aliases: z.array(Sha256).max(shippingLimits.layers).default([]),
});
export type ShipmentHead = z.input<typeof ShipmentHead>;

/** What the API sends during a shipment. */
export type ShipmentMessage =
  | { send: { variant: number; base: (Layer & { alias?: string })[]; nodes: string[] } }
  | { copying: string[] }
  | { done: { pin: string; nodes: string[] } }
  | { error: string; code: string };
