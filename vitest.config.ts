import { defineConfig } from "vitest/config";
import { sealedBed } from "./infra/bed/sealed-pool.ts";
import { canSeal } from "./infra/bed/sealing.ts";

const integrationTests = "{apps,packages,infra}/**/*.integration.test.ts";
const installTest = "infra/install/install.integration.test.ts";

const onTheBed = {
  ...sealedBed,
  pool: canSeal() ? sealedBed.pool : "forks",
  testTimeout: 420_000,
  // These tests mostly wait, so more files than cores run at once.
  maxWorkers: 3,
  sequence: { groupOrder: 2 },
};

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "unit",
          include: ["{apps,packages,infra}/**/*.test.ts"],
          exclude: [integrationTests, "**/node_modules/**"],
          testTimeout: 30_000,
          maxWorkers: "100%",
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          ...onTheBed,
          name: "integration",
          include: [integrationTests],
          exclude: [installTest, "**/node_modules/**"],
        },
      },
      {
        test: { ...onTheBed, name: "install", include: [installTest], globalSetup: ["infra/install/installations.ts"] },
      },
    ],
  },
});
