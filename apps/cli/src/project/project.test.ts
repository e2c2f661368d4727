import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ApiError } from "@baton/api/client";
import type { Build } from "@baton/compose";
import { StackSpec } from "@baton/core";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratchFolder } from "../../../api/src/testing/cluster.ts";
import { readStack } from "../stack-files.ts";
import { addressesOf, hostOfApi } from "./addresses.ts";
import { Delivery } from "./delivery.ts";
import { nameFor, platformsToBuild } from "./platforms.ts";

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

test("an address has the host that ssh's alias stands for", async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "ssh"), '#!/bin/sh\n[ "$*" = "-G -- live" ] && echo hostname 2001:db8::7', {
    mode: 0o755,
  });
  vi.stubEnv("PATH", folder);
  onTestFinished(() => void vi.unstubAllEnvs());
  const hosts = await Promise.all(["ssh://live", "ssh://other", "https://shop.example:7700"].map(hostOfApi));
  expect(hosts).toEqual(["[2001:db8::7]", "other", "shop.example"]);
});

function stackOf(services: object) {
  const file = join(scratchFolder(), "compose.yaml");
  writeFileSync(file, JSON.stringify({ services }));
  return readStack("shop", { composeFile: [file] }, {});
}

test("a fault in a build refuses the file only if something must be built", async () => {
  const pushed = { web: { image: "app", build: "." }, worker: { image: "app", build: "worker" } };
  expect(await stackOf(pushed)).toMatchObject({ builds: [], buildProblem: expect.stringContaining("in another way") });
  await expect(stackOf({ ...pushed, job: { build: "." } })).rejects.toMatchObject({ exitCode: 2 });
});

test("an earlier server gets relative binds as before, and a build says to upgrade it", async () => {
  const client: any = { destination: () => Promise.reject(new ApiError({ code: "not-found", status: 404 } as any)) };
  const files = await stackOf({ web: { image: "app", volumes: ["./site:/site:ro"] } });
  const delivery = new Delivery(client, "shop", files, { isPlan: false });
  await delivery.begin();
  expect(delivery.spec).toEqual(files.spec);
  const building = new Delivery(client, "shop", await stackOf({ web: { build: "." } }), { isPlan: false });
  await expect(building.begin()).rejects.toThrow("Upgrade it with baton setup");
});
