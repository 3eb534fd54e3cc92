import { existsSync, readdirSync, rmSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Client from "@torpor/core/client/Client"
import * as Terminal from "./Terminal.ts"

it.live("looks at an empty home without creating or starting anything", () =>
  Effect.gen(function* () {
    const { ok, json, fails, env, sandbox } = yield* Terminal.make()

    expect(yield* json("ps")).toEqual([])
    expect(yield* ok("top")).toContain("0 threads · 0 connections · 0 processes")
    expect(yield* ok("stop")).toBe("No daemon is running.\n")
    yield* ok("config")
    for (const command of ["read", "why", "receipts", "approve", "cancel", "pin", "unload", "recover", "rm"]) {
      expect(yield* fails(3, [command, "nobody"])).toContain('no thread "nobody"')
    }

    expect(existsSync(env.TORPOR_HOME)).toBe(false)
    expect(yield* Witness.pids(sandbox)).toEqual([])
  }),
)

it.live("observes, unloads once told to, reads without waking, and resumes", () =>
  Effect.gen(function* () {
    const { ok, json, start, view, until, model } = yield* Terminal.make({
      config: {
        executionConnections: { idleUnload: { mode: "observe", idleTimeoutMs: 200 } },
        memory: { budget: "8GiB" },
      },
    })
    yield* ok("send", "-t", "api", "first")
    const { id, pids } = yield* until("api", ({ candidate }) => candidate === "timeout")
    const table = yield* ok("ps")
    expect(table).toMatch(/api +claude-code +idle .* \d+ MiB +nothing: would unload \(timeout\)/)
    expect(table).toMatch(/\d+ MiB of a 8.0 GiB budget · pressure \w+/)
    expect(table).toMatch(/would unload 1 thread \(\d+ MiB\)/)

    const follower = start(["read", id.slice(0, 6), "--follow"])
    yield* ok("config", "set", "mode", "enforce")
    yield* follower.sees("unloaded (timeout)")
    expect(yield* Effect.filter(pids, Witness.isAlive)).toEqual([])
    expect(yield* json("receipts", "api")).toMatchObject([
      {
        generation: 1,
        reason: "timeout",
        complete: true,
        transport: true,
        processes: true,
        output: true,
        persistence: true,
      },
    ])
    expect(yield* ok("receipts", "api")).toContain("✓  persistence")
    expect(yield* ok("read", "api")).toBe("> first\nYou said: first\n· unloaded (timeout)\n")
    expect(yield* json("ps")).toMatchObject([
      { id, state: "unloaded", generation: 1, pids: [], memoryBytes: 0, blockers: [] },
    ])

    yield* ok("config", "set", "mode", "off")
    yield* ok("set", "api", "--permission-mode", "plan")
    expect(yield* ok("send", "-t", "api", "recall")).toContain("first")
    yield* follower.sees("Earlier you said")
    expect(yield* view("api")).toMatchObject({ generation: 2, accepted: { permissionMode: "plan" } })
    expect(yield* model.runs("recall")).toBe(1)

    yield* ok("rm", "api")
    expect((yield* follower.ended).code).toBe(3)
  }),
)

it.live("explains a job and a pin, and gives way only when told to", () =>
  Effect.gen(function* () {
    const { ok, run, json, fails, until } = yield* Terminal.make()
    yield* ok("send", "--approve", "all", "background: sleep 300")
    yield* ok("pin", "work")
    const { pids } = yield* until("work", ({ processes }) => processes.some(({ name }) => name === "sleep"))

    const why = yield* ok("why", "work")
    expect(why).toMatch(/background-task for \d+s: [^→]*→.*`torpor unload work --kill-jobs`/)
    expect(why).toMatch(/pinned for .*\n.*`torpor unpin work`/)
    yield* ok("unpin", "work")
    expect(yield* fails(6, ["unload", "work"])).toContain("--kill-jobs")
    yield* fails(6, ["rm", "work"])
    expect(yield* run(["stop"])).toMatchObject({ code: 6, stderr: expect.stringContaining("--wait") })

    expect(yield* json("unload", "work", "--kill-jobs")).toMatchObject({ reason: "manual", complete: true })
    expect(yield* Effect.filter(pids, Witness.isAlive)).toEqual([])
    expect(yield* ok("unload", "work")).toBe("work is not loaded.\n")
    yield* ok("rm", "work")
    expect(yield* json("ps")).toEqual([])
  }),
)

it.live("refuses another environment and a lost history, and names the ways out", () =>
  Effect.gen(function* () {
    const { ok, run, fails, until, sandbox, model } = yield* Terminal.make()
    const forget = () => {
      const projects = join(sandbox.home, ".claude/projects")
      for (const project of readdirSync(projects)) rmSync(join(projects, project), { recursive: true })
    }
    yield* ok("send", "first")

    const env = { ANTHROPIC_BASE_URL: `${model.url}/other` }
    expect(yield* fails(4, ["send", "elsewhere"], { env })).toContain("`torpor recover work --accept`")
    yield* eventually(run(["unload", "work"]), ({ code }) => code === 0)
    forget()
    expect(yield* fails(4, ["send", "second"])).toContain("`torpor recover work --fresh`")
    yield* ok("recover", "work", "--fresh")
    expect(yield* ok("send", "recall")).toBe("Earlier you said: []\n")

    yield* eventually(run(["unload", "work"]), ({ code }) => code === 0)
    yield* ok("send", "third")
    const { pids } = yield* until("work", ({ state }) => state === "idle")
    process.kill(pids[0]!, "SIGSTOP")
    forget()
    yield* Effect.forEach(pids, Witness.kill)
    yield* until("work", ({ state }) => state === "quarantined")
    expect(yield* fails(5, ["send", "fourth"])).toContain("`torpor recover work`")
  }),
)

it.live.skipIf(!Terminal.hasPty)("shows an unload and a wake live, and gives the screen back", () =>
  Effect.gen(function* () {
    const { ok, run, onPty } = yield* Terminal.make()
    yield* ok("send", "first")
    const top = onPty(["top", "--interval", "100ms"])
    yield* top.sees("1 connection")

    yield* eventually(run(["unload", "work"]), ({ code }) => code === 0)
    yield* top.sees("unloaded (manual)")
    expect((yield* onPty(["send", "second"]).ended).stdout).toMatch(/resuming….*You said: second/s)
    yield* top.sees("woke")
    top.child.stdin.write("q")

    const { code, stdout } = yield* top.ended
    expect({ code, end: stdout.slice(-8) }).toEqual({ code: 0, end: "\x1b[?1049l" })
  }),
)

it.live("shows a first page of many threads, with exact totals", () =>
  Effect.gen(function* () {
    const { ok, json, home, env, sandbox } = yield* Terminal.make()
    const client = yield* Client.make({ home, env, command: [process.execPath, Terminal.TORPOR] })
    yield* Effect.replicateEffect(client.start({ agent: "claude-code", cwd: sandbox.cwd, another: true }), 33)

    expect(yield* ok("ps")).toMatch(/… and 3 more.*\n\n33 threads · 0 connections/)
    expect((yield* ok("ps", "--all")).match(/ unloaded /g)).toHaveLength(33)
    expect(yield* json("ps")).toHaveLength(33)
  }),
)
