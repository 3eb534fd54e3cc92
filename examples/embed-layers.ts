// A host inside an Effect program. It runs your own Claude Code, in the current folder.
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { Follow, Host, Torpor } from "torpor-runtime"

const program = Effect.gen(function* () {
  const host = yield* Host.Host
  const { id: thread } = yield* host.start({ name: "example", agent: "claude-code", cwd: process.cwd() })
  yield* Console.log(yield* Follow.ask(host, { thread, content: "Remember the word heron." }))

  const receipt = yield* host.unload({ thread })
  yield* Console.log(`unloaded, receipt complete: ${receipt?.complete}`)

  yield* Console.log(yield* Follow.ask(host, { thread, content: "recall" }))
})

const HostLayer = Torpor.layer({ config: { executionConnections: { idleUnload: { mode: "enforce" } } } })

await Effect.runPromise(Effect.provide(program, HostLayer))
