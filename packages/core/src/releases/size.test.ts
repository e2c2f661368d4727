import { expect, test } from "vitest";
import { spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const deploy = (web) => new World().ask({ kind: "deploy", spec: { services: { web } }, prune: false });
const refused = (text) => ({ refusal: { kind: "invalid", message: expect.stringContaining(text) } });
const template = { environment: { LARGE: "x".repeat(100_000) } };

test("a large template is refused for many replicas, however they are asked for", () => {
  const tooLarge = refused("The largest share is web, times 1000.");
  expect(deploy(spec("v1", { template, replicas: 1000 }))).toMatchObject(tooLarge);
  expect(deploy(spec("v1", { template, autoscale: { min: 1, max: 1000 } }))).toMatchObject(tooLarge);
  const world = new World().run({ web: spec("v1", { template }) });
  expect(world.ask({ kind: "scale", replicas: { web: 1000 } })).toMatchObject(tooLarge);
  expect(world.ask({ kind: "scale", replicas: { web: 3 } })).toMatchObject({ outcome: "accepted" });
});

test("placeholders count as what they are filled with", () => {
  const environment = { MANY: "{{.Service.Labels.large}}".repeat(1000) };
  const web = spec("v1", { labels: { large: "x".repeat(100_000) }, template: { environment } });
  expect(deploy(web)).toMatchObject(refused("the limit is 64 MiB"));
});

test("ports and files are limited in number", () => {
  const ports = Array.from({ length: 1001 }, (_, i) => ({ published: 2000 + i, target: 80 }));
  expect(deploy(spec("v1", { ingress: { ports } }))).toMatchObject(refused("1001 published ports"));
  const files = Array.from({ length: 501 }, (_, i) => ({ target: `/${i}`, content: { secret: "key" } }));
  expect(deploy(spec("v1", { template: { files } }))).toMatchObject(refused("501 secrets and configs"));
});
