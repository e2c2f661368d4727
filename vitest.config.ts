import { defineConfig } from "vitest/config";
import { LongestFirst } from "./infra/bed/longest-first.ts";
import { sealedBed } from "./infra/bed/sealed-pool.ts";
import { canSeal } from "./infra/bed/sealing.ts";

const integrationTests = "{apps,packages,infra}/**/*.integration.test.ts";
const installTest = "infra/install/install.integration.test.ts";
const shortSet = "infra/integration/short-set.integration.test.ts";

/** What runs on each of the other engines. */
const onOtherEngines = {
  classic: [shortSet],
  system: [shortSet, "infra/integration/stacks/shop.integration.test.ts"],
};

// No test calls out, and with this set Node parses every root certificate each time that it starts.
const env = { NODE_EXTRA_CA_CERTS: "" };

const onTheBed = {
  ...sealedBed,
  env,
  pool: canSeal() ? sealedBed.pool : "forks",
  provide: { buildFlags: ["--for-tests"] },
  testTimeout: 420_000,
  // These tests mostly wait, so more files than cores run at once.
  maxWorkers: 3,
  sequence: { groupOrder: 2 },
};

const unit = {
  env,
  exclude: [integrationTests, "**/node_modules/**"],
  testTimeout: 30_000,
  maxWorkers: "100%",
  sequence: { groupOrder: 1 },
};

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      { test: { ...unit, name: "unit", include: ["{apps,packages,infra}/**/*.test.ts"] } },
      {
        test: {
          ...unit,
          name: "node-http",
          include: ["apps/edge/src/*/**/*.test.ts"],
          env: { ...env, BATON_EDGE_HTTP1: "node" },
        },
      },
      {
        test: {
          ...onTheBed,
          name: "integration",
          include: [integrationTests],
          exclude: [installTest, shortSet, "**/node_modules/**"],
        },
      },
      ...Object.entries(canSeal() ? onOtherEngines : {}).map(([name, include]) => ({
        test: { ...onTheBed, name, include, env: { ...env, BATON_TEST_DOCKER: name } },
      })),
      {
        test: {
          ...onTheBed,
          name: "install",
          include: [installTest],
          globalSetup: [...sealedBed.globalSetup, "infra/install/installations.ts"],
        },
      },
    ],
  },
});
