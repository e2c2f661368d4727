import { expect, test } from "vitest";
import { familiarName, parseReference } from "./reference.ts";

const digest = `sha256:${"a".repeat(64)}`;

test.each([
  ["redis", { repository: "redis" }],
  ["localhost:5000/a/b_c--d:V1.2", { repository: "localhost:5000/a/b_c--d" }],
  [`[fd00::1]:5000/app:1@${digest}`, { repository: "[fd00::1]:5000/app", digest }],
  ...["", "App", "app:", "a//b", "a/../b", "a b", "app?x", "app@sha256:1", "a".repeat(513)].map((bad) => [
    bad,
    undefined,
  ]),
] as [string, unknown][])("the reference %j", (image, parsed) => {
  expect(parseReference(image)).toEqual(parsed);
});

test("Docker Hub's names are shortened as the engine lists them", () => {
  const names = ["docker.io/library/redis", "library/redis", "index.docker.io/team/app", "ghcr.io/library/app"];
  expect(names.map(familiarName)).toEqual(["redis", "redis", "team/app", "ghcr.io/library/app"]);
});
