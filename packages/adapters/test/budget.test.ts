import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { LiveHost } from "../src/testing/index.ts"

it.live("twelve real Claude Code threads settle under 220 MiB, and the newest and a busy one stay", () =>
  Effect.gen(function* () {
    const { host, start, model } = yield* LiveHost.make({
      agent: "claude-code",
      bins: [join(import.meta.dirname, "../../../node_modules/.bin")],
      config: {
        executionConnections: { idleUnload: { mode: "enforce", maxIdleConnections: 100 } },
        memory: { budget: "220MiB" },
      },
    })
    const threads = yield* Effect.replicateEffect(start(), 12)
    yield* threads[0].ask("background: sleep 600", { approve: "all" })
    for (const [i, thread] of threads.slice(1).entries()) yield* thread.ask(`hello ${i}`)

    yield* LiveHost.eventually(
      host.list({}),
      ({ totals, threads }) =>
        totals.memoryBytes <= 220 * 2 ** 20 && threads.every(({ state }) => state !== "unloading"),
    )
    const views = yield* Effect.forEach(threads, ({ view }) => view)
    expect(views[0]).toMatchObject({
      state: "idle",
      blockers: expect.arrayContaining([expect.objectContaining({ kind: "background-task" })]),
    })
    expect(views[11].state).toBe("idle")
    expect(yield* host.receipts({ thread: views[1].id })).toMatchObject([{ reason: "budget", complete: true }])

    expect(yield* threads[1].ask("recall")).toContain("hello 0")
    expect(yield* model.runs("hello 0")).toBe(1)
    yield* host.unload({ thread: views[0].id, killJobs: true })
  }),
)
