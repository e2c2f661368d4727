import { defineConfig } from "vitest/config";
import { sealedBed } from "../bed/sealed-pool.ts";
import { canSeal } from "../bed/sealing.ts";

if (!canSeal()) throw new Error('Recording needs root on Linux, and the packages that "npm test" installs.');

export default defineConfig({
  test: {
    ...sealedBed,
    include: ["infra/formats/record.ts"],
    testTimeout: 420_000,
  },
});
