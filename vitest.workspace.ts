import type { TestProjectInlineConfiguration } from "vitest/config"

const project = (name: string): TestProjectInlineConfiguration => ({
  test: {
    name,
    include: [`packages/${name}/test/**/*.test.ts`],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    globalSetup: name === "cli" ? ["packages/cli/test/build.ts"] : [],
  },
})

export default ["memory", "core", "adapters", "cli"].map(project)
