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

/** These drive agents through a POSIX shell. What can be run of them for Windows is in `npm run test:windows`. */
const notOnWindows = process.platform === "win32" ? [] : ["adapters", "cli"]

export default ["memory", "core", ...notOnWindows].map(project)
