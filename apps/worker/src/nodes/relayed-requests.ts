import { clockLead } from "@baton/core";
import { ContainerGoneError, type Engine, type EngineTools } from "@baton/engine";
import {
  type RequestHandlers,
  imageFingerprints,
  inMessages,
  nodes,
  RelayError,
  type Store,
  VERSION,
  volumeHandlers,
  type WorkerPipe,
} from "@baton/store";
import { checkVipSupport } from "../calls/node-vips.ts";
import { readContainerLog } from "../logs/container-log.ts";
import type { DiskWatch } from "./disk-watch.ts";
import type { ShippedImages } from "./shipped-images.ts";
import { edgeNetworkName } from "../containers/networks.ts";
import { streamHandlers } from "./relayed-streams.ts";

async function* bytesOf(pipe: WorkerPipe<"load">): AsyncGenerator<Buffer> {
  for await (const message of pipe) {
    if ("end" in message) return;
    yield Buffer.from(message.data, "base64");
  }
  throw new RelayError("the image's bytes ended early");
}

/** What the API may ask of a node that this worker reaches. */
export function requestHandlers(
  store: Store,
  engine: Engine & EngineTools,
  nodeId: string,
  disk: DiskWatch,
  shipped: ShippedImages,
): RequestHandlers {
  return {
    ...volumeHandlers(engine),
    offer: async (offer, pipe) => pipe.send(await shipped.answer(offer)),
    obtain: ({ pin, platform }, pipe) => shipped.obtain(pin, platform).then(() => pipe.send(null)),
    summary: async (image, pipe) => pipe.send((await engine.summarizeImage(image)) ?? null),
    load: (load, pipe) => engine.loadImage(load, bytesOf(pipe)).then(() => pipe.send(null)),

    inventory: async (query, pipe) => pipe.send(await engine.inventory(query)),
    usage: async (containers, pipe) => pipe.send(await engine.measureUsage(containers ?? undefined)),
    disk: (_request, pipe) => disk.measure().then(() => pipe.send(null)),

    async save(image, pipe): Promise<void> {
      for await (const data of inMessages(engine.saveImage(image))) {
        await pipe.send(data);
        if (pipe.signal.aborted) return;
      }
    },

    async logs(request, pipe): Promise<void> {
      try {
        for await (const lines of readContainerLog(engine, request, pipe.signal)) await pipe.send(lines);
      } catch (error) {
        if (!(error instanceof ContainerGoneError)) throw error;
        await pipe.send([{ at: "", gap: "gone", text: error.what }]);
      }
    },

    ...streamHandlers(engine),

    async images(pins, pipe): Promise<void> {
      const found: string[] = [];
      for (const pinned of pins) {
        const known = await store.documents.get(imageFingerprints, pinned);
        if (await engine.findImage(pinned, known?.fingerprint)) found.push(pinned);
      }
      await pipe.send(found);
    },

    async checkup(_request, pipe): Promise<void> {
      // The user may just have done what `doctor` said.
      const node = await store.documents.get(nodes, nodeId);
      if (node?.vipProblem) await checkVipSupport({ store, engine }, node, false);
      const before = store.now();
      const clockAheadMs = clockLead(await engine.time(), before, store.now());
      const unisolatedStacks = (await engine.listOwnNetworks())
        .filter(({ name, stack, isolates }) => name === edgeNetworkName(stack) && isolates === false)
        .map(({ stack }) => stack);
      await pipe.send({ version: VERSION, unisolatedStacks, clockAheadMs });
    },
  };
}
