import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { appendFileSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import * as Transcript from "../src/agents/claude/Transcript.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import type { Sandbox } from "../src/testing/Sandbox.ts"
import { begin, notes, refusal } from "./claude-code.ts"

/** A thread that was told two things and then unloaded. */
const asleep = Effect.gen(function* () {
  const live = yield* begin()
  yield* live.ask("one")
  yield* live.ask("two")
  yield* live.unload
  const sessionId = (yield* live.view).nativeSessionId!
  const folder = join(live.sandbox.home, ".claude")
  return { ...live, sessionId, folder, file: Transcript.locate({ folder, cwd: live.sandbox.cwd, sessionId })! }
})

const plainAgent = (args: ReadonlyArray<string>, sandbox: Sandbox) =>
  Effect.promise(() => {
    const running = promisify(execFile)("claude", args, sandbox)
    running.child.stdin?.end()
    return running
  })

describe("Claude Code's history", { timeout: 90_000 }, () => {
  it.live("refuses a deleted transcript and keeps the record, until `recover --fresh` starts anew", () =>
    Effect.gen(function* () {
      const { ask, view, host, thread, model, file } = yield* asleep
      const record = Effect.map(view, Struct.pick(["state", "generation", "nativeSessionId"]))
      const before = yield* record
      rmSync(file)

      expect(yield* refusal(ask("three"))).toMatchObject({ mismatch: "history" })
      expect(yield* record).toEqual(before)
      expect(yield* model.runs("three")).toBe(0)

      yield* host.recover({ thread, fresh: true })
      expect(yield* ask("recall")).toBe("Earlier you said: []")
    }),
  )

  it.live("refuses a transcript that was cut at either end or torn, and resumes once it is restored", () =>
    Effect.gen(function* () {
      const { ask, file } = yield* asleep
      const whole = readFileSync(file, "utf8")
      const cut = whole.lastIndexOf("\n", whole.indexOf('"two"')) + 1

      for (const damaged of [whole.slice(0, cut), whole.slice(cut), whole.slice(0, -5), ""]) {
        writeFileSync(file, damaged)
        expect(yield* refusal(ask("three"))).toMatchObject({ mismatch: "history" })
      }
      writeFileSync(file, whole)
      expect(yield* ask("recall")).toBe('Earlier you said: ["one","two"]')
    }),
  )

  it.live("stays loaded when its transcript was deleted under the live agent", () =>
    Effect.gen(function* () {
      const { ask, view, host, thread, file } = yield* asleep
      yield* ask("three")
      rmSync(file)
      yield* ask("four")

      expect((yield* refusal(host.unload({ thread })))._tag).toBe("Blocked")
      expect((yield* view).blockers).toMatchObject([{ kind: "unsaved" }])
    }),
  )

  it.live("follows /clear to the new session, whether or not a turn comes after it", () =>
    Effect.gen(function* () {
      const { ask, unload } = yield* begin()
      yield* ask("A")
      yield* ask("/clear")
      yield* ask("B")
      yield* unload
      expect(yield* ask("recall")).toBe('Earlier you said: ["B"]')

      yield* ask("/clear")
      yield* unload
      expect(yield* ask("recall")).toBe("Earlier you said: []")
    }),
  )

  it.live("resumes the summary after /compact", () =>
    Effect.gen(function* () {
      const { ask, unload, view, model, sessionId } = yield* asleep
      yield* ask("/compact")
      yield* unload
      yield* ask("three")

      expect((yield* model.asked("three")).body).toContain("Mock conversation")
      expect((yield* view).nativeSessionId).toBe(sessionId)
    }),
  )

  it.live("keeps a turn that the plain agent added meanwhile, and notes it once", () =>
    Effect.gen(function* () {
      const { ask, unload, events, sandbox, sessionId } = yield* asleep
      yield* plainAgent(["-p", "outside", "--resume", sessionId], sandbox)

      expect(yield* ask("recall")).toBe('Earlier you said: ["one","two","outside"]')
      yield* unload
      yield* ask("again")
      expect(notes(yield* events)).toEqual([expect.stringContaining("1 message(s) were sent to this session outside")])
    }),
  )

  it.live("resumes after the plain agent compacted the session", () =>
    Effect.gen(function* () {
      const { ask, sandbox, sessionId } = yield* asleep
      yield* plainAgent(["-p", "/compact", "--resume", sessionId], sandbox)
      yield* plainAgent(["-p", "outside", "--resume", sessionId], sandbox)

      expect(yield* ask("recall")).toContain("outside")
    }),
  )

  it.live("refuses a session that the plain agent rewound to before the thread's last turn", () =>
    Effect.gen(function* () {
      const { ask, sandbox, sessionId, file } = yield* asleep
      const rows = readFileSync(file, "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
      const firstReply = rows.find(({ type }) => type === "assistant").uuid
      yield* plainAgent(["-p", "instead", "--resume", sessionId, "--resume-session-at", firstReply], sandbox)

      expect(yield* refusal(ask("recall"))).toMatchObject({
        mismatch: "history",
        detail: expect.stringContaining("last turn"),
      })
    }),
  )

  it.live("refuses a session while another process holds it, and not once that process was killed", () =>
    Effect.gen(function* () {
      const { ask, sandbox, sessionId, folder } = yield* asleep
      const stream = ["--verbose", "--input-format=stream-json", "--output-format=stream-json"]
      const other = spawn("claude", ["-p", ...stream, "--resume", sessionId], sandbox)
      yield* LiveHost.eventually(
        Effect.sync(() => Transcript.holders(folder)),
        (holders) => holders.some((holder) => holder.sessionId === sessionId),
      )

      expect(yield* refusal(ask("three"))).toMatchObject({
        mismatch: "held",
        detail: expect.stringContaining(`pid ${other.pid}`),
      })

      other.kill("SIGKILL")
      yield* Effect.promise(() => once(other, "exit"))
      expect(yield* ask("three")).toBe("You said: three")
    }),
  )

  it.live("resumes after the idle agent was killed", () =>
    Effect.gen(function* () {
      const { ask, view, until, host, thread } = yield* begin()
      yield* ask("one")
      process.kill((yield* view).pids[0]!, "SIGKILL")
      yield* until(({ state }) => state === "unloaded")

      expect(yield* host.receipts({ thread })).toMatchObject([{ reason: "crash", complete: true }])
      expect(yield* ask("recall")).toBe('Earlier you said: ["one"]')
    }),
  )

  it.live.each(["no transcript", "a transcript with no message"])("goes on after a first turn that left %s", (left) =>
    Effect.gen(function* () {
      const { ask, view, until, host, thread, model, sandbox, events } = yield* begin()
      yield* host.send({ thread, content: "wait: 60000" })
      yield* model.asked("wait: 60000")
      const { pids, nativeSessionId } = yield* view
      process.kill(pids[0]!, "SIGKILL")
      yield* until(({ state }) => state === "unloaded")
      const file = Transcript.locate({
        folder: join(sandbox.home, ".claude"),
        cwd: sandbox.cwd,
        sessionId: nativeSessionId!,
      })!
      rmSync(file)
      if (left !== "no transcript") appendFileSync(file, '{"type":"queue-operation","operation":"enqueue"}\n')

      expect(yield* ask("recall")).toBe("Earlier you said: []")
      expect(notes(yield* events)).toEqual([expect.stringContaining("starts empty")])
      const kept = readdirSync(dirname(file)).filter((name) => name.endsWith(".unsaved"))
      expect(kept).toHaveLength(left === "no transcript" ? 0 : 1)
    }),
  )

  it.live("refuses a deleted transcript once the model has answered, even if the first turn never ended", () =>
    Effect.gen(function* () {
      const { ask, until, host, thread, sandbox } = yield* begin()
      yield* host.send({ thread, content: "run: touch file" })
      const { pids } = yield* until(({ requests }) => requests.length > 0)
      process.kill(pids[0]!, "SIGKILL")
      yield* until(({ state }) => state === "unloaded")
      rmSync(join(sandbox.home, ".claude/projects"), { recursive: true })

      expect(yield* refusal(ask("recall"))).toMatchObject({ mismatch: "history" })
    }),
  )

  it.live("refuses another endpoint until it is accepted, and takes a rotated key as it comes", () =>
    Effect.gen(function* () {
      const { ask, host, thread, sandbox, model } = yield* asleep
      const env = { ...sandbox.env, ANTHROPIC_API_KEY: "rotated" }
      yield* ask("three", { env })
      expect((yield* model.asked("three")).headers["x-api-key"]).toBe("rotated")

      const moved = { ...env, ANTHROPIC_BASE_URL: `${model.url}/other` }
      expect(yield* refusal(ask("four", { env: moved }))).toMatchObject({ mismatch: "environment" })
      yield* host.recover({ thread, accept: true, env: moved })
      yield* ask("four", { env: moved })
      expect(yield* model.asked("four")).toMatchObject({
        path: "/other/v1/messages",
        userTexts: ["one", "two", "three", "four"],
      })
    }),
  )

  it.live("follows a config folder that was moved, once that is accepted", () =>
    Effect.gen(function* () {
      const { ask, host, thread, sandbox, folder } = yield* asleep
      const env = { ...sandbox.env, CLAUDE_CONFIG_DIR: join(sandbox.home, "moved") }
      renameSync(folder, env.CLAUDE_CONFIG_DIR)

      expect(yield* refusal(ask("three", { env }))).toMatchObject({ mismatch: "environment" })
      yield* host.recover({ thread, accept: true, env })
      expect(yield* ask("recall", { env })).toBe('Earlier you said: ["one","two"]')
    }),
  )

  it.live("takes over a session that the plain agent began, in a folder under the home", () =>
    Effect.gen(function* () {
      const { start, sandbox } = yield* begin()
      const nativeSessionId = crypto.randomUUID()
      const cwd = join(sandbox.home, ".claude")
      yield* plainAgent(["-p", "one", "--session-id", nativeSessionId], { ...sandbox, cwd })

      const { ask } = yield* start({ nativeSessionId, cwd })
      expect(yield* ask("recall")).toBe('Earlier you said: ["one"]')
    }),
  )
})
