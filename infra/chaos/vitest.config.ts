import { defineConfig } from "vitest/config";
import { sealedBed } from "../bed/sealed-pool.ts";

export default defineConfig({
  test: {
    ...sealedBed,
    include: ["infra/chaos/soak.ts"],
    disableConsoleIntercept: true,
  },
});
