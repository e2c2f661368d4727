import { defineConfig } from "vitest/config";
import { sealedBed } from "../bed/sealed-pool.ts";
import { canSeal } from "../bed/sealing.ts";

if (!canSeal()) throw new Error('These benchmarks need root on Linux, and the packages that "npm test" installs.');

// The runner is here for the test bed's sake. A measurement fails only if a request does.
export default defineConfig({
  test: {
    ...sealedBed,
    include: ["infra/bench/*.measure.ts"],
    testTimeout: 3_600_000,
    maxWorkers: 1,
  },
});
