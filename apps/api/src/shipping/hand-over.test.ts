import { ServiceSpec, shippedPin } from "@baton/core";
import { type RequestHandlers, keptImagesOf, nodes } from "@baton/store";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../testing/cluster.ts";

const [old, current] = ["1", "2"].map((digit) => shippedPin("image", "shop", digit.repeat(32)));

/** Two releases that were shipped to n1. The test plays the workers, and n2 has only the newer image. */
async function twoNodes(arch = "x86_64") {
  const { store, script, client } = await startCluster();
  await script.node();
  const n1 = (await store.documents.get(nodes, "id-n1"))!;
  await script.put(nodes, "id-n2", { ...n1, id: "id-n2", name: "n2", engine: { ...n1.engine, arch } });
  for (const [i, pinnedImage] of [old, current].entries()) {
    const web = ServiceSpec.parse({ template: { image: "shop-web", pinnedImage } });
    await script.release({ number: i + 1, services: { web } });
    await script.put(keptImagesOf(n1.id), pinnedImage, {});
  }
  const state = { n1: [old, current], n2: [current], isFull: false };
  const life = new AbortController();
  onTestFinished(() => life.abort());
  for (const name of ["n1", "n2"] as const) {
    const handlers: Partial<RequestHandlers> = {
      images: (pins, pipe) => pipe.send(pins.filter((pin) => state[name].includes(pin))),
      async obtain({ pin }, pipe) {
        if (state.isFull) throw new Error("no space left on device");
        state[name].push(pin);
        await pipe.send(null);
      },
    };
    store.relay.serve(`id-${name}`, handlers as RequestHandlers, life.signal);
  }
  return { client, state, left: () => store.documents.ids(nodes) };
}

test("a node is removed only after another has copied what it alone has", async () => {
  const { client, state, left } = await twoNodes();
  state.isFull = true;
  await expect(client.removeNode("n1")).rejects.toThrow(/n1 may have the only copy.*--force/);
  expect(await left()).toHaveLength(2);
  state.isFull = false;
  await client.removeNode("n1");
  expect([state.n2, await left()]).toEqual([[current, old], ["id-n2"]]);
});

test("--force removes it although the copy fails", async () => {
  const { client, state, left } = await twoNodes();
  state.isFull = true;
  await client.removeNode("n1", { force: true });
  expect(await left()).toEqual(["id-n2"]);
});

test("an image is not copied to a node that could not run it", async () => {
  const { client, state } = await twoNodes("aarch64");
  await client.removeNode("n1");
  expect(state.n2).toEqual([current]);
});
