import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";

/** The rules that the project's configuration finds broken in a file at this path. */
function brokenRules(path, source) {
  const root = mkdtempSync(join(tmpdir(), "baton-lint-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  copyFileSync(".oxlintrc.json", join(root, ".oxlintrc.json"));
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), source);
  const { stdout } = spawnSync(resolve("node_modules/.bin/oxlint"), ["--format=json"], { cwd: root, encoding: "utf8" });
  return JSON.parse(stdout).diagnostics.map(({ code }) => /\((.*)\)/.exec(code)[1]);
}

const importing = (folder, name) => brokenRules(`${folder}/src/a.ts`, `export { thing } from "${name}";`);

test.each([
  ["packages/core", "node:fs"],
  ["packages/core", "@baton/store"],
  ["packages/core", "../../store/src/index.ts"],
  ["packages/compose", "@baton/engine"],
  ["packages/store", "dockerode"],
  ["packages/engine", "@baton/store/edge"],
  ["apps/api", "@baton/worker"],
  ["apps/worker", "ioredis"],
  ["apps/edge", "@baton/engine"],
  ["apps/edge", "../../../packages/engine/src/index.ts"],
  ["apps/dashboard", "@baton/store"],
])("%s may not import %s", (folder, name) => {
  expect(importing(folder, name)).toEqual(["no-restricted-imports"]);
});

test.each([
  ["packages/core", "zod"],
  ["packages/core", "./model/task.ts"],
  ["packages/core", "../../model/task.ts"],
  ["packages/store", "bullmq"],
  ["apps/worker", "@baton/engine"],
  ["apps/edge", "@baton/store/edge"],
  ["apps/cli", "@baton/worker"],
])("%s may import %s", (folder, name) => {
  expect(importing(folder, name)).toEqual([]);
});

test.each([
  ["export const now = Date.now();", "no-restricted-globals"],
  ["export const luck = Math.random();", "no-restricted-properties"],
  ['export const files = import("node:fs");', "no-restricted-imports"],
  ["export function one() { return 1; }", "explicit-function-return-type"],
])("the core may not say: %s", (source, rule) => {
  expect(brokenRules("packages/core/src/a.ts", source)).toEqual([rule]);
});
