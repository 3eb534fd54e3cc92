import * as Effect from "effect/Effect"
import * as SavedSessions from "@torpor/adapters/agents/SavedSessions"
import { command } from "@torpor/core/model/Blocker"
import { invalid } from "@torpor/core/model/TorporError"
import * as Environment from "@torpor/core/thread/Environment"
import { connect, type Handler } from "../Connect.ts"
import * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"

interface Input {
  readonly sessionId: string
  readonly thread: string | undefined
  readonly cwd: string | undefined
}

export const adopt: Handler<Input> = Effect.fnUntraced(function* ({ thread, ...input }: Input) {
  const nativeSessionId = input.sessionId.trim().toLowerCase()
  const { agent, cwd } = yield* SavedSessions.find(nativeSessionId, Environment.ofProcess(), process.cwd())
  const { client } = yield* connect()
  const defaults = { agent, cwd: input.cwd ?? cwd }
  const { name, created } = yield* client.start({ name: thread, another: true, nativeSessionId, defaults })
  if (!created) return yield* invalid(`There is a thread "${name}" already. Pick another name.`)
  const next = `${command("open", name)} and ${command("send -t", name)} go on with it.`
  yield* Output.print(Text.line(`Thread "${name}" is that conversation of ${agent}, in ${defaults.cwd}. ${next}`))
})
