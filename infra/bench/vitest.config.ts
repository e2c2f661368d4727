import { defineConfig } from "vitest/config";
import { sealedPool } from "../bed/sealed-pool.ts";
import { canSeal } from "../bed/sealing.ts";

if (!canSeal()) throw new Error('These benchmarks need root on Linux, and the packages that "npm test" installs.');

// The runner is here for the test bed's sake. A measurement fails only if a request does.
export default defineConfig({
  test: {
    include: ["infra/bench/*.measure.ts"],
    pool: sealedPool,
    setupFiles: ["infra/bed/setup.ts"],
    testTimeout: 3_600_000,
    hookTimeout: 120_000,
    maxWorkers: 1,
  },
});
