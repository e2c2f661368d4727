// One image, or one file or folder of a project, on its way from a client to the nodes. The client sends each layer once,
// and only if the nodes that have the most of the image lack it. The other nodes then copy the image from those.
import { PassThrough } from "node:stream";
import {
  byteSize,
  closestPlatform,
  type HeldLayer,
  isSame,
  type Node,
  platformOf,
  RefusedError,
  shippedPin,
  shippingLimits,
} from "@baton/core";
import { EngineError, filesConfig, openEngine, parseConfig } from "@baton/engine";
import { askNode, nodes, noteLoaded, openImageStreams, type OpenStreams, RelayError, type Store } from "@baton/store";
import type { Conversation } from "../http/conversation.ts";
import { ShipmentHead, type ShipmentMessage, type ShipmentOffer } from "../schemas/shipping.ts";
import { nodesFor } from "../views/destination.ts";
import { maxBytesOf, tooLarge, verified } from "./verify.ts";

/** Further nodes get an image when a task first needs it there. */
const NODES_AT_ONCE = 8;

export interface Shipment {
  store: Store;
  stack: string;
  isAdmin: boolean;
  offer: ShipmentOffer;
  client: Conversation<ShipmentMessage>;
}

interface Receiver {
  node: Node;
  isPresent: boolean;
  base: HeldLayer[];
}

const pinOf = ({ stack, offer }: Shipment): string => shippedPin(offer.kind, stack, offer.digest);

/** Names the node in what goes wrong on it. */
function onNode<Result>({ offer }: Shipment, node: Node, work: Promise<Result>): Promise<Result> {
  return work.catch((error: unknown) => {
    if (!(error instanceof EngineError || error instanceof RelayError)) throw error;
    const facts = { name: offer.name, node: node.name, cause: error.message.replace(/\.?$/, ".") };
    // Docker's own words are all that tells a full disk, and all that a worker passes on.
    if (/no space left on device/i.test(error.message)) throw new RefusedError("node-disk-full", facts);
    const isRefused =
      error instanceof EngineError ? error.kind === "refused" : error.message.startsWith("Docker could not");
    throw isRefused ? new RefusedError("shipping-refused", facts) : new RefusedError("shipping-interrupted", facts);
  });
}

/** By the index of their variant. A variant that no node runs natively goes to all of them, which may emulate it. */
async function nodesByVariant({ store, offer }: Shipment): Promise<Node[][]> {
  const all = (await store.documents.list(nodes)).filter(({ removing }) => !removing);
  const ready = all.filter(({ state }) => state === "ready").toSorted((a, b) => (a.name < b.name ? -1 : 1));
  if (ready.length === 0) throw all.length === 0 ? new RefusedError("no-nodes") : new RefusedError("no-node-answers");
  const fitting = nodesFor(ready, offer.placements);
  const platforms = offer.variants.map(({ platform }) => platform);
  const groups = platforms.map((platform) => fitting.filter((node) => closestPlatform(node, platforms) === platform));
  return (groups.some((group) => group.length > 0) ? groups : [fitting]).map((group) => {
    const active = group.filter(({ availability }) => availability === "active");
    return (active.length > 0 ? active : group).slice(0, NODES_AT_ONCE);
  });
}

/** Returns the names of the nodes that have it in the end. */
export async function ship(shipment: Shipment): Promise<{ pin: string; nodes: string[] }> {
  const { store, offer, isAdmin, client } = shipment;
  const pin = pinOf(shipment);
  const groups = await nodesByVariant(shipment);
  for (const [variant, group] of groups.entries()) {
    const image = offer.variants[variant];
    const receivers = await Promise.all(
      group.map(async (node): Promise<Receiver> => {
        const asking = askNode(store, node.id, "offer", { pin, image, isAdmin, isWhole: offer.isWhole });
        return { node, ...(await onNode(shipment, node, asking)) };
      }),
    );
    const most = Math.max(...receivers.map(({ base }) => base.length));
    const isPresent = receivers.some((receiver) => receiver.isPresent);
    const first = receivers.filter((receiver) => (isPresent ? receiver.isPresent : receiver.base.length === most));
    if (!isPresent && first.length > 0) await upload(shipment, variant, first);

    const rest = receivers.filter((receiver) => !first.includes(receiver)).map(({ node }) => node);
    if (rest.length > 0) client.send({ copying: rest.map(({ name }) => name) });
    // With one variant every copy is the right one, also where it is emulated.
    const platform = offer.variants.length === 1 ? image?.platform : undefined;
    await Promise.all(rest.map((node) => onNode(shipment, node, askNode(store, node.id, "obtain", { pin, platform }))));
  }
  return { pin, nodes: groups.flat().map(({ name }) => name) };
}

function checkHead({ offer }: Shipment, { config, layers }: Required<ShipmentHead>, base: HeldLayer[]): void {
  const { kind, name } = offer;
  if (layers.reduce((sum, { size }) => sum + size, 0) > maxBytesOf(kind)) throw tooLarge(offer);
  const bytes = Buffer.from(config, "base64");
  if (bytes.length > shippingLimits.configBytes)
    throw new RefusedError("shipment-too-large", {
      name: `The configuration of ${name}`,
      limit: byteSize(shippingLimits.configBytes),
    });
  const diffIds = [...base, ...layers].map(({ diffId }) => diffId);
  if (kind === "image" ? !isSame(parseConfig(bytes)?.rootfs.diff_ids, diffIds) : diffIds.length !== 1)
    throw new RefusedError("shipment-damaged", { name, problem: "its configuration names other layers" });
}

async function upload(shipment: Shipment, variant: number, receivers: Receiver[]): Promise<void> {
  const { store, stack, offer, client } = shipment;
  const pin = pinOf(shipment);
  const known = receivers.find(({ base }) => base.some(({ alias }) => alias))?.base ?? receivers[0]!.base;
  client.send({ send: { variant, base: known, nodes: receivers.map(({ node }) => node.name) } });
  const engines = await Promise.all(receivers.map(({ node }) => openImageStreams(store, node, openEngine)));
  try {
    const head = ShipmentHead.parse(await client.nextJson());
    checkHead(shipment, head, known);
    const { layers: sent, aliases } = head;
    const loadOn =
      (engine: OpenStreams, { node, base }: Receiver) =>
      async (bytes: AsyncIterable<Buffer>): Promise<void> => {
        const isImage = offer.kind === "image";
        const config = isImage ? head.config : filesConfig(platformOf(node.engine), sent[0]!.diffId).toString("base64");
        await onNode(shipment, node, engine.loadImage({ pin, config, base, sent }, bytes));
        const layers = [...base.map((layer, i) => ({ ...layer, alias: aliases[i] })), ...sent];
        if (isImage) await noteLoaded(store, node.id, { stack, name: offer.name }, { pin, layers });
      };
    await fanOut(
      verified(offer, sent, () => client.nextBytes()),
      receivers.map((receiver, i) => loadOn(engines[i]!, receiver)),
    );
  } finally {
    for (const engine of engines) engine.close();
  }
}

/** Gives every reader the same bytes, at the pace of the slowest. A failure of any, or of the source, ends them all. */
async function fanOut(
  source: AsyncIterable<Buffer>,
  readers: ((bytes: AsyncIterable<Buffer>) => Promise<void>)[],
): Promise<void> {
  const streams = readers.map(() => new PassThrough({ highWaterMark: 2 ** 20 }));
  const feed = async (): Promise<void> => {
    for await (const chunk of source)
      await Promise.all(streams.map((stream) => new Promise((written) => stream.write(chunk, written))));
    for (const stream of streams) stream.end();
  };
  const reading = readers.map((read, i) => read(streams[i]!));
  try {
    await Promise.all([feed(), ...reading]);
  } catch (error) {
    // A reader that has all the bytes may finish, so that no engine is left in the middle of unpacking them.
    for (const stream of streams) if (!stream.writableEnded) stream.destroy();
    await Promise.allSettled(reading);
    throw error;
  }
}
