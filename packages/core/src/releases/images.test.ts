import { describe, expect, test } from "vitest";
import type { ImageLookup, RegistryProblem } from "../model/stack.ts";
import { node, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";
import { imageNeedsOf, imagesToGuard } from "./image-needs.ts";
import { lostImages } from "./lost-images.ts";

const down: RegistryProblem = { kind: "unavailable", what: "it is down" };
const denied: RegistryProblem = { kind: "denied", what: "it refused the login" };
const nowhere = (registry?: RegistryProblem): ImageLookup => ({ found: "nowhere", message: "not found", registry });
const local = (pinned: string, more = {}): ImageLookup => ({ found: "local", pinned, ...more });
const web = (image: string, more = {}) => ({ web: spec("v1", { replicas: 2, template: { image }, ...more }) });
const twoNodes = () => new World(node("n1"), node("n2"));
const pinOf = (world: World) => world.service("web")!.target.spec.template.pinnedImage;

describe("with no answer from the registry", () => {
  test.each([
    ["no node has the tag", nowhere(down)],
    ["a node has an older image under the tag", local("app@sha256:0", { registry: down })],
    ["the login has expired", nowhere(denied)],
  ])("an unchanged reference changes nothing when %s", (_, answer) => {
    const world = twoNodes().run(web("app:1"));
    world.lookUp = (_image, id) => (id === "n1" ? answer : nowhere());
    expect(world.deploy(web("app:1"))).toMatchObject({
      outcome: "unchanged",
      warnings: [expect.stringContaining("Keeping the app:1 that runs now")],
    });
  });

  test("a new local build of the tag is deployed", () => {
    const world = new World();
    for (const pinned of ["sha256:1", "sha256:2"]) {
      world.lookUp = () => local(pinned, { registry: down });
      expect(pinOf(world.run(web("mine")))).toBe(pinned);
    }
  });

  test.each([
    ["two replicas", {}, "refused"],
    ["a global service", { mode: "global", replicas: undefined }, "refused"],
    ["one replica", { replicas: 1 }, "accepted"],
    [
      "a service tied to that node",
      { placement: { constraints: [{ attribute: "node.id", equals: true, value: "n2" }] } },
      "accepted",
    ],
  ])("a tag on one node alone, for %s", (_, more, outcome) => {
    const world = twoNodes().run(web("app:1", more));
    world.lookUp = (_image, id) => (id === "n1" ? nowhere(down) : local("sha256:2"));
    expect(world.deploy(web("app:2", more)).outcome).toBe(outcome);
  });

  test("a first deploy is refused only if the image names a registry", () => {
    const world = twoNodes();
    world.lookUp = (_image, id) => (id === "n1" ? nowhere(down) : local("sha256:2"));
    expect(world.deploy(web("registry.test/app:2"))).toMatchObject({
      refusal: { message: expect.stringContaining("is not on n1 and cannot be pulled: it is down") },
    });
    expect(world.deploy(web("mine")).outcome).toBe("accepted");
  });

  test("its return restarts nothing", () => {
    const world = twoNodes();
    world.lookUp = () => local("sha256:1", { registry: down });
    world.run(web("app:1")).lookUp = () => ({ found: "registry", pinned: "app@sha256:1" });
    expect(world.deploy(web("app:1")).outcome).toBe("unchanged");
  });
});

test.each([
  ["same", ["n1", "n2"]],
  ["other", ["n1"]],
])("an image with another id on n2 and the %s fingerprint is on %j", (fingerprint, holders) => {
  const world = twoNodes();
  world.lookUp = (_image, id) => local(`sha256:${id}`, { fingerprint: id === "n1" ? "same" : fingerprint });
  expect(world.run(web("mine")).service("web")!.target.spec.imageNodes).toEqual(holders);
});

describe("after three builds and a forced restart", () => {
  const world = new World();
  for (const build of [1, 2, 3]) {
    world.lookUp = () => local(`sha256:${build}`);
    world.run(web("mine"));
  }
  world.ask({ kind: "update", service: "web", force: true });
  world.settle();
  const needs = (removing?: boolean) =>
    imageNeedsOf({ ...world.stack!, removing }, world.releases, [...world.services.values()]);
  const report = (present?: string[]) =>
    lostImages(needs(), [{ node: world.nodes[0], kept: [], present }]).map(
      ({ level, message }) => `${level}: ${message}`,
    );

  test("all are kept, and the one before is guarded until the stack is removed", () => {
    expect(new Set(needs().map(({ pinned }) => pinned)).size).toBe(3);
    expect([...imagesToGuard(needs()).keys()]).toEqual(["sha256:2"]);
    expect(imagesToGuard(needs(true)).size).toBe(0);
  });

  test("the loss of either of the last two is reported, but not a node's silence", () => {
    expect([report(["sha256:2", "sha256:3"]), report(undefined)]).toEqual([[], []]);
    expect(report(["sha256:3"])).toEqual([
      expect.stringMatching(/^warning: .*mine \(2\) is gone from n1.*a rollback of shop/),
    ]);
    expect(report(["sha256:2"])).toEqual([
      expect.stringMatching(/^problem: .*mine \(3\) is gone from n1.*a new task of shop/),
    ]);
  });
});

describe("an image that is not one of the last two good ones is guarded", () => {
  function build(world: World, number: number, template = {}) {
    world.lookUp = () => local(`sha256:${number}`);
    world.deploy({ db: spec("v1", { template: { image: "mine", ...template } }), web: spec(`v${number}`) });
    return world;
  }
  const guarded = ({ stack, releases, services }: World) =>
    [...imagesToGuard(imageNeedsOf(stack!, releases, [...services.values()])).keys()].toSorted();

  test("if the next rollback goes to it", () => {
    const world = new World();
    for (const number of [1, 2, 3]) build(world, number).settle();
    world.ask({ kind: "rollback" });
    expect(guarded(world.settle())).toEqual(["sha256:1", "sha256:3"]);
  });

  test("if an automatic rollback would stop at it for its data", () => {
    const world = build(new World(), 1, volume).settle();
    build(world, 2, volume).prepare().remove().boot().end("web").settle();
    expect(world.release.state).toBe("rolled-back");
    expect(guarded(build(world, 3, volume))).toEqual(["sha256:1", "sha256:2"]);
  });
});
