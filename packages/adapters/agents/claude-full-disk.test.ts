/** A tool call fills the disk that holds Claude Code's transcripts. */
import { spawnSync } from "node:child_process"
import { mkdirSync } from "node:fs"
import { join, resolve } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Terminal from "../../cli/test/Terminal.ts"
import { eventually } from "../src/testing/LiveHost.ts"
import { kinds } from "./acp-fixture.ts"
import { bins } from "./support.ts"

const canMount = spawnSync("unshare", ["-rm", "true"]).status === 0

describe.skipIf(!canMount).each(["claude-code", "claude-acp"] as const)("%s on a full disk", (agent) => {
  /** A thread whose second turn is only in the agent's memory. The disk has room again. */
  const afterLoss = Effect.gen(function* () {
    const { launch, sandbox } = yield* Terminal.make({ agent, bins: [...bins, resolve("node_modules/.bin")] })
    const disk = join(sandbox.home, ".claude/projects")
    mkdirSync(disk)
    // The small disk exists only for this daemon, and for the commands that join it.
    const mount = `mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@" serve`
    const daemon = launch(["unshare", "-rm", "sh", "-c", mount, disk, process.execPath, Terminal.TORPOR])
    yield* daemon.sees("Listening")
    const enter = ["nsenter", `-t${daemon.child.pid}`, "-U", "-m", "--preserve-credentials", `-w${sandbox.cwd}`]
    const inside = (...words: ReadonlyArray<string>) => Effect.suspend(() => launch([...enter, ...words]).ended)
    const torpor = (...args: ReadonlyArray<string>) => inside(process.execPath, Terminal.TORPOR, ...args)
    const view = Effect.map(torpor("why", "work", "--json"), ({ stdout }) => JSON.parse(stdout))

    yield* torpor("send", "--agent", agent, "one")
    yield* torpor("send", "--approve", "all", `run: cat /dev/zero > ${disk}/filler; seq 3000`)
    yield* inside("rm", join(disk, "filler"))
    const staysLoaded = Effect.gen(function* () {
      yield* eventually(view, (now) => kinds(now).includes("unsaved"))
      expect(yield* torpor("unload", "work")).toMatchObject({
        code: 6,
        stderr: expect.stringContaining("lost messages"),
      })
    })
    return { torpor, staysLoaded }
  })

  it.live.each(["at once", "after one more turn"])("stays loaded, and goes on without the turn if told to %s", (when) =>
    Effect.gen(function* () {
      const { torpor, staysLoaded } = yield* afterLoss
      if (when !== "at once") yield* torpor("send", "later")
      yield* staysLoaded

      expect(yield* torpor("recover", "work", "--accept")).toMatchObject({ code: 0 })
      expect((yield* torpor("read", "work")).stdout).toContain("shorter history")
      const { stdout } = yield* torpor("send", "recall")
      expect(stdout).toContain('Earlier you said: ["one"')
      expect(stdout.includes("later")).toBe(when !== "at once")
      expect(yield* torpor("unload", "work")).toMatchObject({ code: 0 })
    }),
  )

  it.live("does not pass over the loss after a forced unload and a plain `recover`", () =>
    Effect.gen(function* () {
      const { torpor, staysLoaded } = yield* afterLoss
      yield* torpor("send", "later")
      yield* staysLoaded
      yield* torpor("unload", "work", "--force")
      yield* torpor("recover", "work")

      expect(yield* torpor("send", "recall")).toMatchObject({ stdout: "", stderr: expect.stringContaining("--accept") })
    }),
  )
})
