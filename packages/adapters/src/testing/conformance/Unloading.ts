/** Unloaded means gone. */
import assert from "node:assert/strict"
import * as Effect from "effect/Effect"
import { replyText } from "@torpor/core/model/Event"
import { eventually } from "../LiveHost.ts"
import * as Witness from "../Witness.ts"
import { type Checks, isUnloaded, stage } from "./Subject.ts"

const CYCLES = 4

export const checks: Checks = {
  "writes a receipt that the process table bears out": Effect.fnUntraced(function* (subject) {
    const { host, start, pids } = yield* stage(subject)
    const chat = yield* start()
    yield* chat.ask("hello")
    // Short-lived processes come and go between the two looks.
    const [loaded] = yield* eventually(
      Effect.all([chat.view, pids]),
      ([view, seen]) => seen.length > 0 && seen.every((pid) => view.pids.includes(pid)),
    )

    yield* chat.unload

    assert.deepEqual(yield* pids, [])
    assert.deepEqual(yield* Effect.filter(loaded.pids, Witness.isAlive), [])
    const receipts = yield* host.receipts({ thread: chat.thread })
    assert.deepEqual(
      receipts.map(({ reason, complete, survivors, jobsLeft }) => ({ reason, complete, survivors, jobsLeft })),
      [{ reason: "manual", complete: true, survivors: [], jobsLeft: [] }],
    )
  }),

  "is unloaded by the timeout, and no read wakes it": Effect.fnUntraced(function* (subject) {
    const { host, start, enforce, pids } = yield* stage(subject)
    yield* enforce()
    const chat = yield* start()
    yield* chat.ask("hello")
    const { generation } = yield* chat.until(isUnloaded)

    assert.equal((yield* chat.events).map(replyText).join(""), "You said: hello")
    assert.equal((yield* host.list({})).totals.connections, 0)
    const [receipt] = yield* host.receipts({ thread: chat.thread })
    assert.deepEqual([receipt?.reason, receipt?.complete], ["timeout", true])

    const view = yield* chat.view
    assert.deepEqual([view.state, view.generation, yield* pids], ["unloaded", generation, []])
  }),

  "unloads with an MCP server, and the server goes too": Effect.fnUntraced(function* (subject) {
    const { start, sandbox, pids } = yield* stage(subject, { mcp: true })
    const chat = yield* start()
    yield* chat.ask("hello")
    const servers = yield* eventually(Witness.mcpServers(sandbox), ({ length }) => length > 0)
    yield* chat.until(({ processes }) => processes.some(({ pid, role }) => role === "helper" && servers.includes(pid)))

    yield* chat.unload

    assert.deepEqual([yield* pids, yield* Witness.mcpServers(sandbox)], [[], []])
  }),

  "leaks no process or file over cycles": Effect.fnUntraced(function* (subject) {
    const { start, pids } = yield* stage(subject)
    const chat = yield* start()
    const messages = Array.from({ length: CYCLES }, (_, cycle) => `cycle ${cycle}`)
    let baseline: number | undefined
    for (const message of messages) {
      yield* chat.ask(message)
      yield* chat.unload
      assert.deepEqual(yield* pids, [])
      baseline ??= yield* Witness.openFiles
    }

    // The mock model learns a moment later that its client has gone.
    yield* eventually(Witness.openFiles, (count) => count <= (baseline ?? 0))
    assert.equal(yield* chat.ask("recall"), `Earlier you said: ${JSON.stringify(messages)}`)
  }),
}
