/** How the connection of an editor's thread is closed. */
import * as Effect from "effect/Effect"
import type { Connection } from "@torpor/core/adapter/Adapter"
import type { ProcessTree } from "@torpor/core/process/ProcessTree"
import type { Live, Seats } from "@torpor/adapters/dialects/acp/relay/EditorSession"
import type { Run } from "@torpor/core/relay/Handshake"

/** The connections in a run that have not begun to close. */
export const members = (seats: Seats, run: Run): ReadonlyArray<Live> =>
  [...seats.values()].flatMap(({ live }) => (live !== undefined && run.guests.has(live) ? [live] : []))

/** How long a close that nobody can call off waits for the agent's replay. Without it, the next load starts the agent. */
const COPY_MS = 3000

/** Not while the editor waits for an answer of an idle session's: the replay could undo what it asked for. */
export const copyHistory = ({ run, session }: Live): Effect.Effect<void> =>
  Effect.suspend(() =>
    run.isOpen() && (session.isRunning() || !run.unanswered().some(({ sessionId }) => sessionId === session.id()))
      ? Effect.asVoid(Effect.timeoutOption(session.reload.beforeClose, COPY_MS))
      : Effect.void,
  )

/** A session with processes of its own. The wrapper stops with the last one, but not for one that was refused. */
export const alone = (live: Live, tree: ProcessTree): Connection["close"] => {
  const { run, session } = live
  let isRefused = false
  return {
    refused: () => (isRefused = true),
    transport: Effect.catchIf(
      Effect.as(session.dismiss, "the agent closed the session"),
      () => !run.isOpen(),
      () => Effect.succeed("the agent has gone"),
    ),
    output: Effect.gen(function* () {
      yield* Effect.ignore(tree.awaitAgents)
      run.leave(live)
      if (!isRefused) yield* run.retire
      return "the process that wrote the session's output has exited"
    }),
    persistence: session.persistence,
  }
}

/** A member of a group. The last one stops the process. One that was refused leaves it to the others. */
export const together = (live: Live, seats: Seats): Connection["close"] => {
  const { run, session } = live
  let isRefused = false
  const leavesTree = () => isRefused && run.isOpen()
  return {
    refused: () => (isRefused = true),
    leavesTree,
    transport: Effect.suspend(() => {
      const isLast = !isRefused && members(seats, run).every((member) => member === live)
      // Stopped first, so that nobody who waits to enter gets into this run.
      const left = Effect.sync(() => run.leave(live))
      if (isLast) return Effect.ensuring(run.stop, left)
      const dismissed = leavesTree() ? Effect.ignore(session.dismiss) : Effect.void
      return Effect.as(Effect.andThen(left, dismissed), "the session gave up its share of the agent's stdin")
    }),
    output: Effect.suspend(() =>
      leavesTree() ? Effect.succeed("the session has no output") : run.process.close.output,
    ),
    persistence: Effect.andThen(run.exitedCleanly, session.persistence),
  }
}
