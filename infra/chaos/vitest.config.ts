import { defineConfig } from "vitest/config";
import { sealedPool } from "../bed/sealed-pool.ts";

export default defineConfig({
  test: {
    include: ["infra/chaos/soak.ts"],
    pool: sealedPool,
    setupFiles: ["infra/bed/setup.ts"],
    hookTimeout: 120_000,
    disableConsoleIntercept: true,
  },
});
