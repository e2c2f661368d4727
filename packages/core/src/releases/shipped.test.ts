import { expect, test } from "vitest";
import {
  entryProblem,
  imageNeedsOf,
  imagesToGuard,
  projectVolumeName,
  ServiceSpec,
  shippedPin,
  UNBUILT_DIGEST,
} from "../index.ts";
import { node, spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";
import { differences } from "./differences.ts";

const pin = (kind, digit = "1", stack = "shop") => shippedPin(kind, stack, digit.repeat(64));
const token = { token: "ci", stacks: ["shop"], confinement: { grants: [], reservedPorts: [] } };
const content = (pinned, fields = {}) => ({
  type: "bind",
  source: "./site",
  target: "/srv",
  readOnly: true,
  project: { path: "./site", pin: pinned },
  ...fields,
});
const data = (source) => ({
  type: "volume",
  source,
  target: "/data",
  noCopy: true,
  project: { path: "./data", pin: pin("file") },
});
const deploy = (template) =>
  new World().ask({ kind: "deploy", spec: { services: { web: spec("v1", { template }) } }, prune: false }, token);

test("a token needs no grant for what was shipped for its own stack", () => {
  const mounts = [content(pin("folder")), data(projectVolumeName("shop", "./data", "file"))];
  expect(deploy({ pinnedImage: pin("image"), mounts })).toMatchObject({ outcome: "accepted" });
});

test.each([
  ["foreign-shipment", { pinnedImage: pin("image", "1", "bank") }],
  ["foreign-shipment", { mounts: [content(pin("folder", "1", "bank"))] }],
  ["foreign-shipment", { mounts: [content(pin("image"))] }],
  ["invalid-project-mount", { mounts: [content(pin("folder"), { source: "/srv" })] }],
  ["invalid-project-mount", { mounts: [content(pin("folder"), { readOnly: false })] }],
  ["invalid-project-mount", { mounts: [data("bank_data")] }],
  ["invalid-project-mount", { mounts: [data(projectVolumeName("shop", "./data", "folder"))] }],
  [
    "grants-missing",
    { mounts: [{ type: "volume", source: projectVolumeName("shop", "./data", "file"), target: "/d" }] },
  ],
])("%s: %j", (code, template) => {
  expect(deploy(template)).toMatchObject({ refusal: { details: { code } } });
});

test("a shipped image runs on any node of its platforms, also one that joins later", () => {
  const arm = node("arm");
  const world = new World(node("n1"), { ...arm, engine: { ...arm.engine, arch: "aarch64" } });
  world.run({
    web: spec("v1", { mode: "global", imagePlatforms: ["linux/amd64"], template: { pinnedImage: pin("image") } }),
  });
  world.nodes.push(node("n2"));
  expect(world.settle().nodesOf()).toEqual(["n1", "n2"]);
});

test("a client that can ship is told every image that is found nowhere, and any other keeps the shipped one", () => {
  const world = new World().run({ web: spec("v1", { template: { pinnedImage: pin("image") } }) });
  world.lookUp = () => ({ found: "nowhere", message: "no" });
  const api = spec("v1", { template: { image: "api:1" } });
  expect(world.deploy({ web: spec("v1") }, { canShip: true })).toMatchObject({
    refusal: { details: { code: "images-wanted", images: ["app:1"] } },
  });
  expect(world.deploy({ web: spec("v1"), api }, { canShip: true })).toMatchObject({
    refusal: { details: { code: "image-not-found", images: ["app:1", "api:1"] } },
  });
  expect(world.deploy({ web: spec("v1") })).toMatchObject({
    outcome: "unchanged",
    warnings: [expect.stringContaining("Keeping")],
  });
});

test("the files of the last two good releases are guarded, and older ones are still needed", () => {
  const world = new World();
  for (const digit of "123") world.run({ web: spec("v1", { template: { mounts: [content(pin("folder", digit))] } }) });
  const needs = imageNeedsOf(world.stack!, world.releases, [world.service()]);
  expect([...imagesToGuard(needs).keys()]).toEqual([pin("folder", "3"), pin("folder", "2")]);
  expect(needs.map(({ pinned }) => pinned)).toContain(pin("folder", "1"));
});

test("a service with live paths stays on their node", () => {
  const world = new World(node("n1"), node("n2"));
  expect(
    world.run({ web: spec("v1", { replicas: 2, livePaths: { node: "n2", sources: ["/p/site"] } }) }).nodesOf(),
  ).toEqual(["n2", "n2"]);
});

test.each([
  ["a/b", "../c", true],
  ["a/b", "./c/d", true],
  ["a", "../c", false],
  ["a/b", "../../c", false],
  ["a/b", "/srv/c", false],
  ["a/b", "c/../..", false],
  ["a/../../b", undefined, false],
  ["/a", undefined, false],
  ["a/.wh.b", undefined, false],
])("the entry %s -> %s may be shipped: %s", (path, target, isFine) => {
  expect(entryProblem(path, target) === undefined).toBe(isFine);
});

test("a plan shows no digest for an image that is not built yet", () => {
  const specOf = (image: string, digest: string) =>
    ServiceSpec.parse({ template: { image, pinnedImage: shippedPin("image", "shop", digest) } });
  const running = specOf("app:1", "1".repeat(32));
  expect([UNBUILT_DIGEST, "2".repeat(32)].flatMap((digest) => differences(running, specOf("app:2", digest)))).toEqual([
    "image: app:1 -> app:2 (to be built)",
    "image: app:1 -> app:2 (222222222222)",
  ]);
});
