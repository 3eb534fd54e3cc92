import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["packages/adapters/agents/*.test.ts"],
    // Much of a test is spent waiting for its agent.
    maxWorkers: 3,
    testTimeout: 120_000,
    hookTimeout: 60_000,
    globalSetup: ["packages/cli/test/build.ts"],
  },
})
