import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Supervisor from "effect/Supervisor"
import { advance, aHost } from "./given.ts"

const counting = () => {
  const fibers = new Set<unknown>()
  const ignore = () => {}
  const supervisor: Supervisor.Supervisor = {
    onStart: (_) => fibers.add(_),
    onEnd: (_) => fibers.delete(_),
    onBlock: ignore,
    onUnblock: ignore,
  }
  return { fibers, watch: Effect.withSupervisor(supervisor) }
}

it.effect.each(["let go", "kept by its host"])(
  "100 cycles leave no fiber, connection or process, when the unloaded thread is %s",
  (ownership) =>
    Effect.gen(function* () {
      const { fibers, watch } = counting()
      const { host, newThread, agent, machine } = yield* watch(aHost({ idleTimeoutMs: 100 }))
      const chat = yield* newThread("chat")
      if (ownership !== "let go") yield* host.attach(chat.thread)
      yield* advance(1000)
      const count = () => ({
        fibers: fibers.size,
        connections: agent.connections.size,
        processes: machine.processes.size,
      })
      const baseline = count()

      for (let cycle = 0; cycle < 100; cycle++) {
        yield* watch(chat.ask(`message ${cycle}`))
        chat.connection.startHelper()
        chat.connection.emit({ _tag: "Update", update: { sessionUpdate: "tool_call_update", status: "completed" } })
        expect(count().connections).toBe(1)
        yield* advance(100)
      }
      yield* advance(1000)

      expect(baseline.fibers).toBeGreaterThan(0)
      expect(count()).toEqual(baseline)
      expect(yield* chat.view).toMatchObject({ state: "unloaded", generation: 100 })
      expect((yield* chat.receipts).filter(({ complete }) => complete)).toHaveLength(100)
      expect(yield* chat.heard).toHaveLength(100)
    }),
)
