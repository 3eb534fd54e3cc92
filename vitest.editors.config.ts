import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["packages/adapters/editors/*.test.ts"],
    // With no GPU, one editor takes all the CPU there is.
    maxWorkers: 1,
    testTimeout: 300_000,
    globalSetup: ["packages/cli/test/build.ts"],
  },
})
