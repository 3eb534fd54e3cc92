import { existsSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { asleep } from "../../cli/test/proxyDesk.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import * as Proc from "../src/testing/witness/Linux.ts"
import * as Zed from "./Zed.ts"

const anonymousKb = (pid: number) => Proc.status(pid, "RssAnon")

describe("Zed, with the settings of the manual", () => {
  it.live("goes on with a thread after an unload, a reopening, and a turn in a second window", () =>
    Effect.gen(function* () {
      const { start, cwd, ok, run, view } = yield* Zed.desk({ mcp: true })
      const unload = (id: string) => eventually(run(["unload", id]), ({ code }) => code === 0)
      const zed = yield* start()
      const id = yield* zed.begin("newThread")

      expect(yield* zed.ask("first")).toBe("You said: first")
      yield* zed.askAndApprove("run: touch approved")
      expect(existsSync(join(cwd, "approved"))).toBe(true)
      expect(yield* ok("read", id)).toContain("· allowed")

      const proxy = (yield* view(id)).hostPid!
      yield* unload(id)
      yield* asleep({ child: { pid: proxy } })
      expect(anonymousKb(proxy)).toBeLessThan(1024)
      expect(yield* zed.ask("recall")).toContain(`["first","run: touch approved"]`)
      expect(yield* view(id)).toMatchObject({ generation: 2, hostPid: proxy })

      yield* unload(id)
      yield* zed.begin("newThread")
      expect(yield* zed.reopen).toContain("You said: first")
      expect(yield* view(id)).toMatchObject({ state: "unloaded", generation: 2 })
      // Zed sends only a command that it has been told of.
      expect(yield* zed.ask("/context ")).toContain("Context Usage")

      const { goBack } = yield* zed.openWindow
      expect(yield* zed.reopen).toContain("You said: first")
      expect(yield* zed.ask("from the second window")).toBe("You said: from the second window")
      yield* goBack
      expect(yield* zed.ask("recall")).toContain("from the second window")

      yield* zed.quit
    }),
  )

  it.live.each(["newPlainThread", "newThread"] as const)(
    "leaves a running command to finish when it quits: %s",
    (action) =>
      Effect.gen(function* () {
        const { start, cwd, run, until } = yield* Zed.desk()
        const exists = (name: string) =>
          eventually(
            Effect.sync(() => existsSync(join(cwd, name))),
            Boolean,
          )
        const zed = yield* start()
        const id = yield* zed.begin(action)
        yield* zed.approve("run: touch began; until [ -e go ]; do sleep 0.1; done; touch finished")
        yield* exists("began")

        yield* zed.quit

        writeFileSync(join(cwd, "go"), "")
        yield* exists("finished")
        if (action === "newPlainThread") return
        expect(yield* until(id, ({ state }) => state === "unloaded")).toMatchObject({ blockers: [] })
        expect(yield* run(["ps"])).toMatchObject({ stdout: expect.not.stringContaining("quarantine"), stderr: "" })

        // It starts with an empty thread. The load goes to the agent, since the last turn was cut off.
        const again = yield* start()
        yield* again.shown
        yield* again.reopen
        expect(yield* again.ask("/context ")).toContain("Context Usage")
      }),
  )
})
