import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["packages/adapters/agents/*.test.ts"],
    testTimeout: 120_000,
    hookTimeout: 60_000,
    globalSetup: ["packages/cli/test/build.ts"],
  },
})
