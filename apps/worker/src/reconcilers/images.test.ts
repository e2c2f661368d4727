import type { ImageLookup } from "@baton/core";
import { expect, test } from "vitest";
import { lookUpImages } from "./images.ts";

/** One deploy of `app:1`, whose service runs `running`. `ask` has a node look it up. */
function deployOf(running?: string) {
  const spec = { template: { image: "app:1", pinnedImage: running } };
  let change: any = { request: { kind: "deploy", spec: { services: { web: spec } } }, lookups: {}, credentials: {} };
  const get = async ({ name }: { name: string }) => (name.startsWith("changes") ? change : undefined);
  const transaction = { get, put: (_in: unknown, _id: string, next: unknown) => (change = next), wake() {} };
  const list = async () => (running ? [{ stack: "shop", target: { spec } }] : []);
  const store = { documents: { get, list, transact: (work: any) => work(transaction) } };
  const images = { reserve() {}, fingerprintOf: () => "same" };
  const registryCalls: string[] = [];
  async function ask(node: string, answer: ImageLookup, kept?: object) {
    const engine = {
      lookUpImage(_image: string, { skipsRegistry }: any) {
        if (!skipsRegistry) registryCalls.push(node);
        return answer;
      },
      findImage: () => kept,
    };
    await lookUpImages({ store, engine, images } as any, { kind: "images", node, stack: "shop", change: "c" });
    return change.lookups[node]["app:1"];
  }
  return { ask, registryCalls };
}

const nowhere: ImageLookup = { found: "nowhere", message: "not found" };

test("only the first node asks the registry, and only once", async () => {
  const { ask, registryCalls } = deployOf();
  for (const node of ["n1", "n2", "n1", "n3"]) await ask(node, nowhere);
  expect(registryCalls).toEqual(["n1"]);
});

test.each([
  ["has another id in this store", { found: "local", pinned: "sha256:2", fingerprint: "same" }, "sha256:1"],
  ["has lost its tag", nowhere, "sha256:1"],
  ["was built again", { found: "local", pinned: "sha256:2", fingerprint: "other" }, "sha256:2"],
] as const)("the pin of a running image that %s", async (_, answer, pinned) => {
  expect(await deployOf("sha256:1").ask("n1", answer, {})).toMatchObject({ found: "local", pinned });
});
