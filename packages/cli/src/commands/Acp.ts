import * as Effect from "effect/Effect"
import type { Mode } from "@torpor/core/config/Config"
import * as Home from "@torpor/core/config/Home"
import { invalid } from "@torpor/core/model/TorporError"
import type { Handler } from "../Connect.ts"
import * as Operations from "../operations/Operations.ts"

interface Input {
  readonly mode: Mode | undefined
  readonly idleTimeoutMs: number | undefined
  readonly agent: string | undefined
  readonly agentArgs: ReadonlyArray<string>
  readonly command: ReadonlyArray<string>
}

export const acp: Handler<Input> = Effect.fnUntraced(function* (input) {
  if ((input.agent === undefined) === (input.command.length === 0)) {
    return yield* invalid("Give either --agent NAME, or the agent's command after --.")
  }
  const { run } = yield* Effect.promise(() => import("../dropin/Acp.ts"))
  yield* Effect.provide(run(input), Operations.layer({ home: Home.fromEnv(), kind: "editor", echo: true }))
})
