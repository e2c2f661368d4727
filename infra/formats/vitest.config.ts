import { defineConfig } from "vitest/config";
import { sealedPool } from "../bed/sealed-pool.ts";
import { canSeal } from "../bed/sealing.ts";

if (!canSeal()) throw new Error('Recording needs root on Linux, and the packages that "npm test" installs.');

export default defineConfig({
  test: {
    include: ["infra/formats/record.ts"],
    pool: sealedPool,
    setupFiles: ["infra/bed/setup.ts"],
    testTimeout: 420_000,
    hookTimeout: 120_000,
  },
});
