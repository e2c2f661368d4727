import { expect, test } from "vitest";
import { network, port, spec } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const file = (version, rest) => ({
  web: spec(version, { ...port, template: network, ...rest }),
  peer: spec("v1", { template: network }),
});
const startFirst = { update: { order: "start-first" } };

test.each([
  ["stop-first", [["v2", {}]], true],
  ["start-first", [["v2", startFirst]], false],
  [
    "stop-first, then start-first",
    [
      ["v2", {}],
      ["v2", startFirst],
    ],
    false,
  ],
  [
    "a canary after a canary",
    [
      ["v2", { canary: {} }, "boots"],
      ["v3", { canary: {} }],
    ],
    false,
  ],
])("only a task that waits for its predecessor takes its address: %s", (_, deploys: any[], inherits) => {
  const world = new World().run(file("v1", {}));
  for (const [version, rest, boots] of deploys) {
    world.tasks = world.tasks.map((task) => ({ ...task, addresses: { shop_default: "10.1.0.2" } }));
    world.deploy(file(version, rest));
    if (boots) world.boot();
  }
  const waiting = world.tasksOf().filter(({ state }) => state === "pending");
  expect(waiting.map(({ inherited }) => inherited !== undefined)).toEqual([inherits]);
});
