/** A thread's connection to the agent of a tab. The user drives it, and the host only probes and closes it. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { AdapterError, type Connection } from "@torpor/core/adapter/Adapter"
import * as Folders from "@torpor/core/config/Folders"
import type { Finding } from "@torpor/core/model/Blocker"
import type * as Arguments from "../../agents/claude/Arguments.ts"
import type { History } from "../../agents/claude/History.ts"
import * as Reliance from "../../agents/claude/Reliance.ts"
import * as Transcript from "../../agents/claude/Transcript.ts"
import * as Work from "../../agents/claude/Work.ts"
import * as Files from "../../files/Files.ts"
import * as Follower from "./Follower.ts"
import type { Observed } from "./Observed.ts"
import * as Probe from "./Probe.ts"
import type { Shown } from "./Terminal.ts"

export interface Options extends Omit<Follower.Options, "ui" | "isLeaving"> {
  readonly shown: Shown
  readonly given: Arguments.Arguments
  /** Opens once the host has verified the session. It ignores changes until then. */
  readonly verified: Latch.Latch
  /** Runs as the connection ends, with all that was learnt of its agent. */
  readonly onClosed: (seen: Observed) => void
}

const onlyInTab = new AdapterError({ kind: "invalid", message: "it is open in a terminal, and takes input only there" })

const ACTIVITY_MS = 200

const STARTING: Finding = { kind: "startup", detail: "keys wait for its prompt" }

const JUST_WORKED: Finding = { kind: "turn", detail: "a turn began a moment ago" }

const UNSEEN_WORK: Finding = { kind: "timer", detail: "Claude Code says that it has background work" }

const hasMoved = (history: History, cwd: string | undefined) =>
  Effect.map(
    Effect.orElseSucceed(Transcript.worktree(history.place()), () => undefined),
    (worktree) => worktree !== undefined || (cwd !== undefined && !Folders.isSame(cwd, history.place().cwd)),
  )

export const make: (options: Options) => Effect.Effect<Connection, never, Scope.Scope> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { launch, shown, history, given, verified, onClosed } = options
  const { emit, session } = launch
  const { ui } = shown
  let hasTurnBegunSinceProbe = false
  const onTurn = () => {
    hasTurnBegunSinceProbe = true
    options.onTurn()
  }
  const follower = Follower.make({ ...options, ui, onTurn, isLeaving: () => shown.isLeaving() || ui.pty.hasExited() })
  yield* Effect.forkScoped(Effect.andThen(verified.await, follower.run))
  yield* Effect.addFinalizer(() => Effect.sync(() => onClosed(follower.seen())))
  // Typing is activity. Each report of it is stored, so not every key makes one.
  const reportKey = Effect.map(shown.keyPressed, () => emit({ _tag: "WorkChanged" }))
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(reportKey, Effect.sleep(ACTIVITY_MS))))

  // When the user exits, the tab ends, and its host closes the thread. The host ignores an exit that it has asked for.
  const reportCrash = Effect.map(ui.pty.exitCode, (code) => {
    if (verified.isOpen()) follower.sync()
    if (code === 0) follower.turns.onExit()
    if (code !== 0 || shown.isLeaving() || shown.hasLeftLate())
      emit({ _tag: "Exited", detail: `the agent exited with ${code}` })
  })
  yield* Effect.forkScoped(reportCrash)

  const probe = Effect.gen(function* () {
    yield* Effect.andThen(ui.findAgent, ui.screen.settled)
    if (!verified.isOpen()) return [STARTING]
    follower.sync()
    const status = ui.status()
    const { folder, sessionId } = history.place()
    return [
      ...Probe.findings({
        status,
        given,
        prompt: ui.prompt(),
        seen: follower.seen(),
        isInTurn: follower.turns.isRunning(),
        hasMoved: yield* hasMoved(history, status?.cwd),
        keyBindings: Files.textOf(join(folder, "keybindings.json")),
      }),
      ...(shown.hasKeysWaiting() ? [STARTING] : []),
      ...Work.durableTimers(session.cwd, sessionId, status?.pid),
      ...(yield* history.unsaved),
    ]
  })

  // Even a turn that is over again, such as a slash command's, has called the unload off. The agent must then not be asked to exit.
  const lastProbe = Effect.map(probe, (found) => (hasTurnBegunSinceProbe ? [...found, JUST_WORKED] : found))

  const release = Effect.map(shown.askToLeave(lastProbe), (answer): ReadonlyArray<Finding> => {
    if (answer === "exits") return []
    if (answer === "stays") return [{ kind: "unknown", detail: "Claude Code did not take Ctrl+D" }]
    if (answer !== "has work") return answer
    // It need not be asked again until its next turn, whose end lists the timers.
    follower.amend({ timers: [UNSEEN_WORK] })
    return [UNSEEN_WORK]
  })

  const persistence = Effect.gen(function* () {
    const code = yield* ui.pty.exitCode
    follower.sync()
    follower.turns.mark()
    return `the agent exited with ${code}, and ${yield* history.confirm}`
  })

  return {
    processes: Reliance.processes,
    // A dialog may come before the prompt and wait for hours, so this does not wait for the agent.
    open: () =>
      Effect.suspend(() => {
        if (shown.isLeaving()) return new AdapterError({ kind: "agent", message: "the agent has left" })
        for (const text of history.notes) emit({ _tag: "Note", text })
        return Effect.succeed({
          nativeSessionId: history.place().sessionId,
          accepted: {},
          checkpoint: history.checkpoint(),
        })
      }),
    submit: () => onlyInTab,
    answer: () => onlyInTab,
    configure: () => onlyInTab,
    cancel: Effect.sync(() => ui.type("\x1b")),
    probe: Effect.suspend(() => {
      hasTurnBegunSinceProbe = false
      return probe
    }),
    release,
    close: {
      transport: shown.close,
      output: Effect.as(ui.pty.exitCode, "its terminal was read to its end"),
      persistence,
    },
  } satisfies Connection
})
