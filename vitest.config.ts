import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { LongestFirst } from "./infra/bed/longest-first.ts";
import { sealedBed } from "./infra/bed/sealed-pool.ts";
import { canSeal } from "./infra/bed/sealing.ts";

const integrationTests = "{apps,packages,infra}/**/*.integration.test.ts";
const installTest = "infra/install/install.integration.test.ts";
const shortSet = "infra/integration/short-set.integration.test.ts";

/** What runs on each of the other engines. */
const onOtherEngines = [
  { name: "classic", engine: "classic", include: [shortSet] },
  { name: "system", engine: "system", include: [shortSet] },
  { name: "long-system", engine: "system", include: ["infra/integration/stacks/shop.integration.test.ts"] },
];

/** `npm test` leaves these to `npm run test:long`, to stay under half an hour. docs/testing.md says what covers them. */
const longTests = [
  "infra/install/upgrade",
  "infra/integration/cluster/overlays",
  "infra/integration/overlaps",
  "infra/integration/processes",
  "infra/three-hosts/three-hosts",
].map((path) => `${path}.integration.test.ts`);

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
  // Some wait for sockets and timers, so one more runs than there are cores.
  maxWorkers: availableParallelism() + 1,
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
          exclude: [installTest, shortSet, ...longTests, "**/node_modules/**"],
        },
      },
      { test: { ...onTheBed, name: "long", include: longTests } },
      ...(canSeal() ? onOtherEngines : []).map(({ name, engine, include }) => ({
        test: { ...onTheBed, name, include, env: { ...env, BATON_TEST_DOCKER: engine } },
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
