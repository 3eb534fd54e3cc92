/** Processes that die, freeze or stay, as the `torpor` command meets them. */
import { spawnSync } from "node:child_process"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Terminal from "./Terminal.ts"
import { appears, hasty, isRoot, SMALL_AGENT, sql, withAgent } from "./trouble.ts"

const gone = (pid: number) => eventually(Witness.isAlive(pid), (alive) => !alive)
const kill = (pid: number) => Effect.andThen(Witness.kill(pid), gone(pid))

describe("a host that is killed", () => {
  it.live("during a tool gets no second agent, runs the tool once, and keeps the queued message", () =>
    Effect.gen(function* () {
      const { ok, fails, view, json, model, sandbox } = yield* Terminal.make()
      const tool = "run: echo ran >> log; until [ -e go ]; do sleep 0.05; done"
      yield* ok("send", "--no-wait", "--approve", "all", tool)
      yield* appears(join(sandbox.cwd, "log"))
      yield* ok("send", "--no-wait", "queued")
      const { hostPid, processes } = yield* view("work")
      const agent = processes.find(({ role }) => role === "agent")!.pid
      yield* kill(hostPid!)

      expect(yield* view("work")).toMatchObject({
        state: "quarantined",
        hostPid: null,
        pids: expect.arrayContaining([agent]),
        blockers: [{ kind: "quarantine" }, { kind: "queued" }],
      })
      expect(yield* fails(5, ["send", "too soon"])).toContain(`pid ${agent}`)
      expect(yield* view("work")).toMatchObject({ generation: 1, pids: expect.arrayContaining([agent]) })

      writeFileSync(join(sandbox.cwd, "go"), "")
      yield* gone(agent)
      expect(yield* ok("send", "recall")).toBe(`Earlier you said: ${JSON.stringify([tool, "queued"])}\n`)
      expect(readFileSync(join(sandbox.cwd, "log"), "utf8")).toBe("ran\n")
      expect(yield* Effect.forEach([tool, "queued", "too soon"], model.runs)).toEqual([1, 1, 0])
      expect((yield* json("receipts", "work")).at(-1)).toMatchObject({ reason: "crash", complete: true })
    }),
  )

  it.live("leaves pids that a bystander may get, which is neither signalled nor waited for", () =>
    Effect.gen(function* () {
      const { ok, view, launch, home } = yield* withAgent(SMALL_AGENT)
      yield* ok("send", "--agent", "small", "hello")
      const { hostPid, pids } = yield* view("work")
      yield* kill(hostPid!)
      yield* gone(pids[0]!)
      const bystander = launch(["sleep", "600"], { detached: true }).child.pid!
      yield* sql(
        home.storeFile,
        `UPDATE threads SET lineage = json_set(lineage, '$.agents[0].pid', ${bystander}, '$.group', ${bystander})`,
        `UPDATE hosts SET pid = ${bystander}`,
      )

      expect(yield* view("work")).toMatchObject({ hostPid: null, pids: [] })
      yield* ok("recover", "work", "--force")
      expect(yield* ok("send", "again")).toBe("Heard again\n")
      expect(yield* Witness.isAlive(bystander)).toBe(true)
    }),
  )
})

describe("a close that does not end everything", () => {
  it.live("quarantines an agent that acknowledges it and stays, until recover --force", () =>
    Effect.gen(function* () {
      const { ok, fails, view, json } = yield* withAgent(["sh", "-c", `"$@"; exec sleep 600`, "-", ...SMALL_AGENT], 300)
      yield* ok("send", "--agent", "small", "hello")

      expect(yield* fails(5, ["unload", "work"])).toContain("still running")
      const { pids } = yield* view("work")
      expect(yield* json("receipts", "work")).toMatchObject([{ complete: false, processes: false }])
      yield* fails(5, ["send", "anyone?"])
      expect(yield* Witness.isAlive(pids[0]!)).toBe(true)

      yield* ok("recover", "work", "--force")
      expect(yield* Effect.filter(pids, Witness.isAlive)).toEqual([])
      expect(yield* ok("send", "again")).toBe("Heard again\n")
    }),
  )

  const canDropKill = isRoot && spawnSync("setpriv", ["--bounding-set", "-kill", "true"]).status === 0
  it.live.skipIf(!canDropKill)("quarantines, with the error, when the kernel refuses a signal", () =>
    Effect.gen(function* () {
      const helper = "exec 3<&0; setpriv --reuid 65534 sleep 600 <&3 >/dev/null 2>&1"
      const { launch, ok, fails, view } = yield* withAgent(["sh", "-c", `${helper} & exec "$@"`, "-", ...SMALL_AGENT])
      yield* launch(["setpriv", "--bounding-set", "-kill", process.execPath, Terminal.TORPOR, "serve"]).sees(
        "Listening",
      )
      yield* ok("send", "--agent", "small", "hello")
      const { pids } = yield* view("work")
      yield* Effect.addFinalizer(() => Effect.forEach(pids, Witness.kill))

      expect(yield* fails(5, ["unload", "work"])).toMatch(/could not send SIGTERM to pid \d+.*EPERM/)
      expect(yield* view("work")).toMatchObject({ state: "quarantined", processes: [{ name: "sleep" }] })
    }),
  )
})

describe.concurrent("a frozen agent", () => {
  it.live("is unknown while idle, holds up no other thread, and unloads once it thaws", () =>
    Effect.gen(function* () {
      const { ok, view, until, writeConfig, json } = yield* Terminal.make()
      yield* ok("send", "-t", "frozen", "hello")
      const agent = (yield* view("frozen")).pids[0]!
      process.kill(agent, "SIGSTOP")
      writeConfig(hasty)

      yield* ok("send", "-t", "other", "hello")
      yield* until("other", ({ state }) => state === "unloaded")
      expect(yield* view("frozen")).toMatchObject({ state: "idle", blockers: [{ kind: "unknown" }] })

      process.kill(agent, "SIGCONT")
      yield* until("frozen", ({ state }) => state === "unloaded")
      expect(yield* json("receipts", "frozen")).toMatchObject([{ reason: "timeout", complete: true, ended: [] }])
    }),
  )

  it.live("stays in its turn until unload --force, and the message is not sent again", () =>
    Effect.gen(function* () {
      const { ok, start, view, model } = yield* Terminal.make({ config: hasty })
      yield* ok("send", "hello")
      const sending = start(["send", "wait: 50000"])
      yield* model.asked("wait: 50000")
      const agent = (yield* view("work")).processes.find(({ role }) => role === "agent")!.pid
      process.kill(agent, "SIGSTOP")

      yield* ok("unload", "work", "--force")
      expect(yield* Witness.isAlive(agent)).toBe(false)
      expect(yield* sending.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("not sent again") })
      expect(yield* ok("send", "recall")).toContain('"hello"')
      expect(yield* model.runs("wait: 50000")).toBe(1)
    }),
  )

  it.live("is quarantined in a close, and not killed", () =>
    Effect.gen(function* () {
      const config = { executionConnections: { idleUnload: { closeTimeoutMs: 1000 } } }
      const { ok, view, until, sandbox } = yield* Terminal.make({ config })
      const hooks = { SessionEnd: [{ hooks: [{ type: "command", command: "kill -STOP $(cat agent)" }] }] }
      const settings = { permissions: { defaultMode: "default" }, hooks }
      writeFileSync(join(sandbox.home, ".claude/settings.json"), JSON.stringify(settings))
      yield* ok("send", "hello")
      const agent = (yield* view("work")).processes.find(({ role }) => role === "agent")!.pid
      writeFileSync(join(sandbox.cwd, "agent"), String(agent))

      yield* ok("stop")
      expect(yield* view("work")).toMatchObject({ state: "quarantined", pids: expect.arrayContaining([agent]) })

      yield* eventually(Witness.state(agent), (state) => state === "stopped")
      process.kill(agent, "SIGCONT")
      yield* until("work", ({ pids }) => pids.length === 0)
      expect(yield* ok("send", "recall")).toBe('Earlier you said: ["hello"]\n')
    }),
  )
})

describe.concurrent("a host that does not answer", () => {
  it.live("because it is frozen keeps its thread, and every command ends and names it", () =>
    Effect.gen(function* () {
      const { ok, fails, view } = yield* withAgent(SMALL_AGENT)
      yield* ok("send", "--agent", "small", "hello")
      const { hostPid, pids } = yield* view("work")
      process.kill(hostPid!, "SIGSTOP")

      const [seen, ...errors] = yield* Effect.all([view("work"), fails(1, ["send", "hi"]), fails(1, ["stop"])], {
        concurrency: 3,
      })
      expect(seen).toMatchObject({ hostPid, pids, blockers: [{ kind: "unknown" }] })
      for (const error of errors) expect(error).toContain(`kill ${hostPid}`)
      expect(yield* ok("read", "work")).toContain("Heard hello")

      process.kill(hostPid!, "SIGCONT")
      expect(yield* ok("send", "again")).toBe("Heard again\n")
    }),
  )
})

it.live.each(["an unload by force", "a crash"])("a reply that Claude Code never saved is missed after %s", (way) =>
  Effect.gen(function* () {
    const { ok, fails, view, until, sandbox, model } = yield* Terminal.make()
    writeFileSync(join(sandbox.home, ".claude/projects"), "")
    yield* ok("send", "one")
    if (way === "a crash") yield* Witness.kill((yield* view("work")).pids[0]!)
    else {
      expect(yield* fails(6, ["unload", "work"])).toContain("unsaved")
      yield* fails(5, ["unload", "work", "--force"])
    }
    yield* until("work", ({ state }) => state === "quarantined")

    yield* fails(5, ["recover", "work"])
    yield* fails(5, ["send", "recall"])

    expect(yield* model.runs("recall")).toBe(0)
    yield* ok("recover", "work", "--fresh")
  }),
)

it.live("a message that comes while the agent leaves waits for the receipt, and runs once in the next one", () =>
  Effect.gen(function* () {
    const lingers = `"$@"; touch leaving; until [ -e go ]; do sleep 0.02; done`
    const { ok, start, json, sandbox } = yield* withAgent(["sh", "-c", lingers, "-", ...SMALL_AGENT], 60_000)
    yield* ok("send", "--agent", "small", "hello")
    const unloading = start(["unload", "work"])
    yield* appears(join(sandbox.cwd, "leaving"))

    yield* ok("send", "--no-wait", "again")
    expect(yield* json("ps")).toMatchObject([{ state: "unloading", generation: 1 }])
    writeFileSync(join(sandbox.cwd, "go"), "")
    yield* unloading.ended

    const history = yield* eventually(ok("read", "work"), (text) => text.includes("Heard again"))
    expect(history.match(/Heard \w+/g)).toEqual(["Heard hello", "Heard again"])
    expect(yield* json("receipts", "work")).toMatchObject([{ generation: 1, complete: true }])
  }),
)
