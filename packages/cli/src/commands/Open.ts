/** `torpor open`: goes on with a thread in its agent's own UI, as `torpor claude` or `torpor codex` would. */
import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import { familyOf } from "@torpor/adapters/agents/Families"
import { command } from "@torpor/core/model/Blocker"
import { invalid } from "@torpor/core/model/TorporError"
import { connect, type Handler } from "../Connect.ts"
import * as Entry from "../dropin/Entry.ts"

export const open: Handler<{ thread: string }> = Effect.fnUntraced(function* ({ thread }) {
  const { name, agent, cwd, nativeSessionId } = yield* Effect.scoped(
    Effect.flatMap(connect(), (_) => _.client.get({ thread })),
  )
  const family = familyOf(agent)?.name
  const instead = `${command("send -t", name)} goes on with it.`
  if (family !== "claude" && family !== "codex") {
    return yield* invalid(`Thread "${name}" runs ${agent}, and only Claude Code and Codex can be opened. ${instead}`)
  }
  if (nativeSessionId === null) return yield* invalid(`Thread "${name}" has no conversation yet. ${instead}`)
  if (!isatty(0) || !isatty(1)) return yield* invalid(`\`torpor open\` needs a terminal. ${instead}`)
  yield* Effect.try({
    try: () => process.chdir(cwd),
    catch: () => invalid(`The folder of thread "${name}" is gone: ${cwd}.`),
  })
  process.env.PWD = cwd

  const args = [family === "claude" ? "--resume" : "resume", nativeSessionId]
  // A drop-in that has slept wakes with its arguments.
  process.argv.splice(2, Infinity, family, ...args)
  yield* Entry.run(family, args, { isHostNeeded: true })
})
