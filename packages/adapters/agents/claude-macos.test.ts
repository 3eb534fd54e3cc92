/** Torpor's code for macOS, on the real Claude Code and a stand-in for `ps`. None of this runs on a Mac. */
import { spawn, spawnSync } from "node:child_process"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { ThreadView } from "@torpor/core/model/View"
import * as Conformance from "../src/testing/Conformance.ts"
import { isBlockedBy, isUnloaded, stage } from "../src/testing/conformance/Subject.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Witness from "../src/testing/Witness.ts"
import * as DarwinWitness from "../src/testing/witness/Darwin.ts"
import * as MacOs from "./macos-fixture.ts"
import { subjects } from "../test/subjects.ts"

const bins = [join(import.meta.dirname, "../../../node_modules/.bin")]
/** Seed 3 is the twin test's scenes with MCP servers. The others do nothing more with processes. */
const subject = (platform = MacOs.make().platform) => ({ ...subjects["claude-code"], bins, platform, twinSeeds: [3] })

const named = (role: string, { processes }: ThreadView) =>
  processes.flatMap((process) => (process.role === role ? [process.name] : [])).toSorted()

describe.runIf(MacOs.canImitate)("on Linux, with macOS imitated", () => {
  describe("claude-code conforms", () => {
    for (const { name, run } of Conformance.cases(subject())) it.live(name, () => run, 120_000)
  })

  it.live("an orphan with a hidden environment is listed, blocks if jobs do, and is never signalled", () =>
    Effect.gen(function* () {
      const { host, start, enforce, outlastTimeout } = yield* stage(subject())
      const chat = yield* start()
      yield* chat.ask("run: nohup sleep 77 >/dev/null 2>&1 &", { approve: "all" })
      const { processes } = yield* chat.until((view) => named("detached", view).join() === "sleep?")
      const { pid } = processes.find(({ role }) => role === "detached")!

      // A turn of another thread in the same second would be presumed to have started it too.
      const then = yield* host.owner.table.now
      yield* eventually(host.owner.table.now, (now) => now > then)
      yield* enforce("block")
      yield* outlastTimeout
      expect((yield* chat.view).blockers).toMatchObject([{ kind: "job", detail: `sleep? (pid ${pid})` }])

      yield* enforce("leave")
      expect(named("detached", yield* chat.until(isUnloaded))).toEqual(["sleep?"])
      const [receipt] = yield* host.receipts({ thread: chat.thread })
      expect(receipt.jobsLeft).toMatchObject([{ pid }])
      yield* host.unload({ thread: chat.thread, killJobs: true })
      expect(yield* Witness.isAlive(pid)).toBe(true)
    }),
  )

  it.live("a hook that runs on from the agent's start is a job, and a server behind a shell is not", () =>
    Effect.gen(function* () {
      const { start, sandbox } = yield* stage(subject(), { furnish: ["parent"] })
      const file = join(sandbox.home, ".claude/settings.json")
      const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "exec sleep 78", async: true }] }] }
      writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), hooks }))
      const chat = yield* start()
      yield* chat.ask(`mcp: parent echo {"text":"hi"}`, { approve: "all" })

      const view = yield* chat.until((view) => isBlockedBy("job")(view) && named("job", view).join() === "sleep")
      expect(named("helper", view)).toContain("cat")
      yield* Witness.kill(view.processes.find(({ role }) => role === "job")!.pid)
      yield* chat.unload
    }),
  )

  it("the test kit's witness for macOS sees what it needs of a process that hides its environment", () => {
    const child = spawn("sleep", ["60"], { cwd: "/usr", env: { PATH: "/usr/bin:/bin" } })
    const hasLsof = spawnSync("lsof", ["-v"]).error === undefined
    const run = (file: string, args: ReadonlyArray<string>) =>
      file === "/bin/ps" ? MacOs.output(file, args) : spawnSync("lsof", args, { encoding: "utf8" }).stdout
    try {
      const [seen] = DarwinWitness.make(run).processes(child.pid)
      expect([seen.parent, seen.state, seen.args, seen.env]).toEqual([process.pid, "running", ["sleep", "60"], []])
      if (hasLsof) expect(seen.cwd).toBe("/usr")
    } finally {
      child.kill()
    }
  })
})
