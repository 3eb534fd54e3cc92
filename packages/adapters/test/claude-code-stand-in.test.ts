/** What the real binary cannot be made to say. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { begin, refusal } from "./claude-code.ts"

/** Answers `initialize` with `probe` and refuses every other request. It answers a message with `frames` and a result. */
const source = `
const { probe, frames = [], lastFrames = [], exitCode = 0 } = JSON.parse(process.env.SCRIPT)
const write = (frame) => console.log(typeof frame === "string" ? frame : JSON.stringify(frame))
process.exitCode = exitCode
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { type, uuid, request, request_id } = JSON.parse(line)
  if (type === "user") [...frames, { type: "result", user_message_uuid: uuid }].forEach(write)
  if (type !== "control_request") return
  const answer = request.subtype === "initialize" ? { subtype: "success", response: probe } : { subtype: "error" }
  write({ type: "control_response", response: { request_id, ...answer } })
}).on("close", () => lastFrames.forEach(write))`

const standIn = (script: {
  probe: object
  frames?: ReadonlyArray<unknown>
  lastFrames?: ReadonlyArray<unknown>
  exitCode?: number
}) =>
  begin({
    env: { SCRIPT: JSON.stringify(script) },
    config: { agents: { "claude-code": { command: [process.execPath, "-e", source, "--"] } } },
  })

const work = { busy: false, background_tasks: 0, session_crons: 0 }
const idle = { session_state: "idle", work_in_flight: work }
const writesLost = { type: "system", subtype: "session_writes_lost", lost: ["transcript"] }

describe("a Claude Code of another version", { timeout: 90_000 }, () => {
  it.live.each([
    { probe: { work_in_flight: work }, kind: "unknown", detail: "session_state" },
    { probe: { session_state: "idle" }, kind: "unknown", detail: "work_in_flight" },
    {
      probe: { ...idle, work_in_flight: { busy: false, background_tasks: 0 } },
      kind: "unknown",
      detail: "work_in_flight",
    },
    { probe: { ...idle, work_in_flight: { ...work, dreams: 1 } }, kind: "unknown", detail: "dreams" },
    { probe: { ...idle, session_state: "dreaming" }, kind: "tool", detail: "busy" },
    { probe: { ...idle, work_in_flight: { ...work, background_tasks: 2 } }, kind: "background-task", detail: "2" },
  ])("is not idle, but $kind ($detail), on case %#", ({ probe, kind, detail }) =>
    Effect.gen(function* () {
      const { ask, view, host, thread } = yield* standIn({ probe })
      yield* ask("hello")

      expect((yield* refusal(host.unload({ thread })))._tag).toBe("Blocked")
      expect((yield* view).blockers).toMatchObject([{ kind, detail: expect.stringContaining(detail) }])
    }),
  )

  it.live("is heard through malformed and unknown frames", () =>
    Effect.gen(function* () {
      const types = ["stream_event", "assistant", "system", "control_request", "control_response", "novel"]
      const frames = [
        ...["not JSON", "null", "7", "[]"],
        ...types.flatMap((type) => [{ type }, { type, event: null, message: { content: [null, 1] }, response: {} }]),
        { type: "control_request", request_id: "1", request: { subtype: "can_use_tool" } },
        { type: "stream_event", event: { delta: { type: "text_delta", text: "Still here." } } },
      ]
      const { ask, unload, view } = yield* standIn({ probe: idle, frames })

      expect(yield* ask("hello")).toBe("Still here.")
      yield* unload
      expect((yield* view).state).toBe("unloaded")
    }),
  )

  it.live.each([
    { frames: [writesLost], detail: "could not save" },
    { frames: [{ type: "assistant", uuid: "reply", message: { content: "Unsaved." } }], detail: "is gone" },
  ])("stays loaded when its probe says $detail", ({ detail, frames }) =>
    Effect.gen(function* () {
      const { ask, view, host, thread } = yield* standIn({ probe: idle, frames })
      yield* ask("hello")

      expect((yield* refusal(host.unload({ thread })))._tag).toBe("Blocked")
      expect((yield* view).blockers).toMatchObject([{ kind: "unsaved", detail: expect.stringContaining(detail) }])
    }),
  )

  it.live.each([
    { lastFrames: [writesLost], evidence: "could not save" },
    { exitCode: 1, evidence: "exited with 1" },
  ])("is quarantined when its close says $evidence", ({ evidence, ...script }) =>
    Effect.gen(function* () {
      const { ask, unload, host, thread } = yield* standIn({ probe: idle, ...script })
      yield* ask("hello")

      expect((yield* refusal(unload))._tag).toBe("Quarantined")
      expect(yield* host.receipts({ thread })).toMatchObject([
        { processes: true, persistence: false, evidence: { persistence: expect.stringContaining(evidence) } },
      ])
    }),
  )
})
