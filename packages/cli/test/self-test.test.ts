import { existsSync, readFileSync, statSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Terminal from "./Terminal.ts"
import { hasty } from "./trouble.ts"

it.live("the first daemon to unload a thread by itself records a pass, which the next one takes", () =>
  Effect.gen(function* () {
    const { ok, until, home, writeConfig } = yield* Terminal.make()
    yield* ok("send", "hello")
    yield* ok("ps")
    expect(existsSync(home.selfTestFile)).toBe(false)

    writeConfig(hasty)
    yield* until("work", ({ state }) => state === "unloaded")
    expect(readFileSync(home.selfTestFile, "utf8")).toMatch(/^Torpor \d\S* on .+\n$/)
    const { mtimeMs } = statSync(home.selfTestFile)

    yield* ok("stop")
    yield* ok("send", "again")
    yield* until("work", ({ state }) => state === "unloaded")
    expect(statSync(home.selfTestFile).mtimeMs).toBe(mtimeMs)
  }),
)

it.live("the self-test's processes exit when their host is killed", () =>
  Effect.gen(function* () {
    const { launch, sandbox } = yield* Terminal.make()
    // The host freezes when it is about to signal the test's job, so all of the test's processes are there.
    const freeze = `const { kill } = process
      process.kill = (pid, signal) => signal === "SIGTERM" ? kill(process.pid, "SIGSTOP") : kill(pid, signal)`
    const preload = `data:text/javascript,${encodeURIComponent(freeze)}`
    const host = launch([process.execPath, "--import", preload, Terminal.TORPOR, "doctor"]).child.pid!
    yield* eventually(Witness.state(host), (state) => state === "stopped")
    const [agent] = yield* Witness.where(({ parent, args }) => parent === host && args.at(-1) === "agent")
    const marker = agent.env.find((entry) => entry.startsWith("TORPOR_CONNECTION="))!
    const roles = Effect.map(
      Witness.where(({ env }) => env.includes(marker)),
      (all) => all.map(({ args }) => args.at(-1)!).toSorted(),
    )
    expect(yield* roles).toEqual(["agent", "helper", "job", "orphan"])
    expect(agent.env).not.toContain(`HOME=${sandbox.home}`)

    yield* Witness.kill(host)

    yield* eventually(roles, ({ length }) => length === 0)
  }),
)
