import type { Build } from "@baton/compose";
import { StackSpec } from "@baton/core";
import { expect, test } from "vitest";
import { addressesOf } from "./addresses.ts";
import { nameFor, platformsToBuild } from "./build.ts";

test.each([
  [undefined, [], ["linux/amd64", "linux/arm64"]],
  [undefined, ["linux/arm64/v8", "linux/s390x"], ["linux/arm64"]],
  [undefined, ["linux/s390x", "linux/riscv64"], ["linux/s390x"]],
  ["arm64", [], ["linux/arm64"]],
])("the platform %s with build.platforms %j is built for %j", (platform, platforms, expected) => {
  expect(platformsToBuild({ platform, recipe: { platforms } } as Build, ["linux/amd64", "linux/arm64"])).toEqual(
    expected,
  );
});

test("each platform but the first has a tag of its own", () => {
  const platforms = ["linux/amd64", "linux/arm/v7"];
  expect([
    nameFor("web", platforms[0], platforms),
    nameFor("host:5000/web", platforms[1], platforms),
    nameFor("web:1", platforms[1], platforms),
  ]).toEqual(["web", "host:5000/web:latest-linux-arm-v7", "web:1-linux-arm-v7"]);
});

test("a stack's addresses are printed unless it has a route", () => {
  const ports = [
    { published: 8080, target: 80 },
    { published: 5432, target: 5432, hostIp: "127.0.0.1" },
  ];
  const lines = (routes) =>
    addressesOf(
      "shop",
      StackSpec.parse({ services: { web: { template: { image: "app" }, ingress: { ports, routes } } } }),
      "203.0.113.7",
    );
  expect(lines([])).toEqual([
    "shop_web answers at http://203.0.113.7:8080",
    "shop_web answers at 127.0.0.1:5432, from 203.0.113.7 itself only",
  ]);
  expect(lines([{ host: "shop.example.com", target: 80 }])).toEqual([]);
});
