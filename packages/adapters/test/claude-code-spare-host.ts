/** A host for a test to kill. It keeps a spare for the session that it is given, says so, and opens the gate if asked. */
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type { Launch } from "@torpor/core/adapter/Adapter"
import * as Platform from "@torpor/core/process/Platform"
import { ProcessTable } from "@torpor/core/process/ProcessTable"
import * as ProcessTree from "@torpor/core/process/ProcessTree"
import * as ClaudeCode from "../src/dialects/stream-json/ClaudeCode.ts"

const { session, env, bind }: Pick<Launch, "session" | "env"> & { bind: boolean } = JSON.parse(process.argv[2]!)

const program = Effect.gen(function* () {
  const like = { session, env, tree: yield* ProcessTree.make(yield* ProcessTable) }
  const spare = (yield* ClaudeCode.make({ name: "claude-code", command: ["claude"], proven: true }).spare!(like))!
  while (!(yield* spare.fits(session))) yield* Effect.sleep(20)
  if (bind) yield* spare.bind({ ...like, emit: constVoid })
  console.log("ready")
  return yield* Effect.never
})

void Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(Platform.layer)))
