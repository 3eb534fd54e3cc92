/** Torpor's code for macOS, on the real Codex and a stand-in for `ps`. None of this runs on a Mac. */
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Conformance from "../src/testing/Conformance.ts"
import { isUnloaded, stage } from "../src/testing/conformance/Subject.ts"
import * as McpServer from "../src/testing/McpServer.ts"
import * as MacOs from "./macos-fixture.ts"
import { subjects } from "../test/subjects.ts"
import { bins } from "./support.ts"

const subject = { ...subjects.codex, bins, platform: MacOs.make().platform }

describe.runIf(MacOs.canImitate)("on Linux, with macOS imitated, Codex", () => {
  for (const { name, run } of Conformance.cases(subject)) {
    if (/background shell|detached process|receipt|an MCP server/.test(name)) it.live(name, () => run)
  }

  it.live("unloads by itself after each call of an MCP server behind npx", () =>
    Effect.gen(function* () {
      const { start, enforce, sandbox, pids, host } = yield* stage(subject)
      const folder = join(sandbox.cwd, "node_modules/.bin")
      mkdirSync(folder, { recursive: true })
      writeFileSync(sandbox.mcpServer, McpServer.source)
      writeFileSync(join(folder, "tiny"), `#!/usr/bin/env node\nimport("${sandbox.mcpServer}")`, { mode: 0o755 })
      const server = `{ command = "npx", args = ["--offline", "--no-update-notifier", "tiny"], startup_timeout_sec = 60 }`
      appendFileSync(join(sandbox.home, ".codex/config.toml"), `mcp_servers.tiny = ${server}\n`)
      const chat = yield* start()
      const call = chat.ask(`mcp: tiny echo {"text":"hi"}`, { approve: "all" })

      expect(yield* call).toContain("echo: hi")
      yield* chat.until(({ processes }) => processes.some(({ name, role }) => name === "npm" && role === "helper"))
      yield* enforce()
      yield* chat.until(isUnloaded)
      expect(yield* call).toContain("echo: hi")
      yield* chat.until(isUnloaded)

      expect(yield* pids).toEqual([])
      expect(yield* host.receipts({ thread: chat.thread })).toMatchObject([{ complete: true }, { complete: true }])
    }),
  )
})
