/** The user's terminal, and the agent that it shows, if there is one. It knows nothing of threads. */
import { constants } from "node:os"
import type { Readable } from "node:stream"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as FiberSet from "effect/FiberSet"
import { constVoid } from "effect/Function"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import type { AdapterError, Evidence } from "@torpor/core/adapter/Adapter"
import type { Finding } from "@torpor/core/model/Blocker"
import * as Tty from "@torpor/core/process/Tty"
import * as Display from "./Display.ts"
import * as GracefulExit from "./GracefulExit.ts"
import * as Keyboard from "./Keyboard.ts"
import * as Keys from "./Keys.ts"
import type { View } from "./Screen.ts"
import * as Ui from "./Ui.ts"

export const Memory = Schema.Struct({
  /** The terminal's mode before the tab began. */
  mode: Schema.String,
  frozen: Display.Frozen,
  size: Schema.Struct({ columns: Schema.Int, rows: Schema.Int }),
})
export type Memory = typeof Memory.Type

/** An agent that the terminal shows. */
export interface Shown {
  readonly ui: Ui.Ui
  readonly keyPressed: Effect.Effect<void>
  readonly hasKeysWaiting: () => boolean
  /** Out of the user's sight, probes once more, and then asks the agent to exit. If it stays, the user sees nothing of that. */
  readonly askToLeave: (
    probe: Effect.Effect<ReadonlyArray<Finding>>,
  ) => Effect.Effect<GracefulExit.Answer | ReadonlyArray<Finding>>
  readonly isLeaving: () => boolean
  /** Whether it exited after all, when it had seemed to stay. */
  readonly hasLeftLate: () => boolean
  /** Ends it, unless it is leaving already. Its screen stays. */
  readonly close: Evidence
}

export interface Terminal {
  readonly show: (options: Omit<Ui.Options, "size" | "onOutput">) => Effect.Effect<Shown, AdapterError, Scope.Scope>
  /** Waits until there is no agent, and a key or a new size needs one. */
  readonly untilWanted: Effect.Effect<void>
  /** Says why there is no agent. */
  readonly notify: (message: string) => void
  readonly nextKey: Effect.Effect<void>
  readonly wasInterrupted: () => boolean
  /** Waits until the user has ended the tab, and gives its exit code. */
  readonly exitCode: Effect.Effect<number>
  /** Gives nothing while an agent is shown or wanted. Otherwise the terminal is left as it is when the Scope closes. */
  readonly remember: () => Memory | undefined
}

/** A key may take this long to show on the screen. */
const ECHO_MS = 300
/** A new agent's output is kept back until it has drawn its screen, or for this long. */
const FIRST_FRAME_MS = 2000

const SUSPEND_MS = 2000
const LAST_WORDS_MS = 50

export const make: (input: Readable, memory: Memory | undefined) => Effect.Effect<Terminal, never, Scope.Scope> =
  Effect.fnUntraced(function* (input: Readable, memory: Memory | undefined) {
    const { stdout } = process
    const sizeNow = () => ({ columns: stdout.columns || 80, rows: stdout.rows || 24 })
    const write = (bytes: Buffer | string) => void stdout.write(bytes)
    const mode = memory?.mode ?? Tty.mode() ?? "sane"
    const display = Display.make(write, memory?.frozen)
    const changed = Latch.makeUnsafe()
    const exitCode = Deferred.makeUnsafe<number>()
    let agent: Ui.Ui | undefined
    let drawnAt = memory?.size ?? sizeNow()
    let keyCount = 0
    let isEnding = false
    let isFallingAsleep = false

    const onChange = () => void Effect.runSync(changed.release)
    const keyboard = yield* Keyboard.make(() => {
      keyCount++
      isFallingAsleep = false
      onChange()
    })
    const isWanted = () => agent === undefined && (keyboard.waiting() !== "" || !Equal.equals(drawnAt, sizeNow()))

    if (memory === undefined) Tty.makeRaw()
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        if (isFallingAsleep && !isEnding) return
        const frozen = display.frozen()
        const view = agent?.screen.view()
        display.hold()
        // An agent that exited by itself has reset the terminal.
        const text = frozen ? Display.leave(frozen) : view?.reportsPastes ? Display.reset(view.isAlternate) : ""
        Tty.restore({ text, mode })
      }),
    )
    const fork = yield* FiberSet.makeRuntime()
    const scope = yield* Effect.scope

    const onResize = () => {
      if (agent !== undefined && display.frozen() === undefined) drawnAt = sizeNow()
      agent?.resize(sizeNow())
      onChange()
    }

    /** The agent gives the terminal back and tries to stop itself. On a terminal of its own, that is left to the tab. */
    const suspendWith = Effect.fnUntraced(function* (ui: Ui.Ui) {
      const hasLetGo = () => !ui.screen.view().reportsPastes
      yield* Effect.timeoutOption(ui.until(hasLetGo), SUSPEND_MS)
      yield* Effect.sleep(LAST_WORDS_MS)
      if (!hasLetGo() || ui.pty.hasExited()) return
      ui.pty.setStopped(true)
      Tty.setMode(mode)
      Tty.suspend()
      Tty.makeRaw()
      Tty.refreshSize()
      ui.pty.setStopped(false)
    })

    const onSignal = (signal: NodeJS.Signals) => {
      isEnding = true
      onChange()
      if (agent === undefined) Deferred.doneUnsafe(exitCode, Effect.succeed(128 + constants.signals[signal]))
      else agent.pty.signal(signal)
    }
    const onHangUp = () => onSignal("SIGHUP")
    yield* Tty.onSignals(onSignal)
    stdout.on("resize", onResize).on("error", constVoid)
    input
      .on("data", (bytes: Buffer) => keyboard.receive(bytes.toString("latin1")))
      .on("end", onHangUp)
      .on("error", onHangUp)

    const guard = yield* Effect.cached(Scope.provide(Tty.writeIfKilled(Display.RESET_BLINDLY), scope))

    const show: Terminal["show"] = Effect.fnUntraced(function* (options) {
      isFallingAsleep = false
      const isWake = display.frozen() !== undefined
      /** The screen that the user last saw, once the agent has been asked to leave. */
      let lastView: View | undefined
      let askedAtKey: number | undefined
      let isDelivering = false
      let isSuspending = false

      const ui = yield* Ui.start({
        ...options,
        size: (drawnAt = sizeNow()),
        onOutput: (bytes) => {
          display.show(bytes)
          if (lastView === undefined && display.frozen() !== undefined && bytes.includes(Ui.QUERY)) display.release()
        },
      })
      agent = ui
      const target: Keyboard.Target = {
        ...ui,
        type: (bytes) => {
          ui.type(bytes)
          if (isSuspending || !Keys.CTRL_Z.test(bytes)) return
          isSuspending = true
          fork(Effect.map(suspendWith(ui), () => (isSuspending = false)))
        },
      }
      const deliver = () => {
        isDelivering = true
        const delivered = Effect.raceFirst(keyboard.deliver(target), ui.pty.exitCode)
        fork(Effect.map(delivered, () => (isDelivering = false)))
      }
      if (isWake) {
        deliver()
        fork(
          Effect.delay(
            Effect.sync(() => agent === ui && lastView === undefined && display.release()),
            FIRST_FRAME_MS,
          ),
        )
      } else keyboard.connect(target)
      fork(guard)

      const hide = () => {
        keyboard.hold()
        display.hold()
        lastView ??= ui.screen.view()
      }
      const hasLeftLate = () => lastView === undefined && askedAtKey === keyCount

      fork(
        Effect.gen(function* () {
          const code = yield* ui.pty.exitCode
          yield* ui.screen.settled
          if (isEnding || (lastView === undefined && !(code === 0 && hasLeftLate()))) {
            display.release()
            return yield* Deferred.succeed(exitCode, code)
          }
          keyboard.hold()
          display.freeze(lastView ?? ui.screen.view())
          agent = undefined
          return onChange()
        }),
      )

      return {
        ui,
        hasLeftLate,
        keyPressed: keyboard.next,
        hasKeysWaiting: () => isDelivering,
        isLeaving: () => lastView !== undefined,
        askToLeave: Effect.fnUntraced(function* (probe) {
          keyboard.hold()
          yield* Effect.sleep(Math.max(ECHO_MS - keyboard.silentForMs(), 0))
          const findings = yield* probe
          if (findings.length > 0) return (keyboard.connect(target), findings)
          hide()
          const answer = yield* GracefulExit.ask(ui)
          if (answer === "exits") return answer
          lastView = undefined
          askedAtKey = answer === "stays" && keyboard.waiting() === "" ? keyCount : undefined
          display.release()
          deliver()
          return answer
        }, Effect.uninterruptible),
        close: Effect.sync(() => {
          if (ui.pty.hasExited() && lastView === undefined) return "the agent had exited"
          if (lastView !== undefined) return "the agent took Ctrl+D as a request to exit"
          hide()
          ui.pty.signal("SIGTERM")
          return "the agent was sent SIGTERM"
        }),
      } satisfies Shown
    })

    return {
      show,
      notify: display.notify,
      nextKey: keyboard.next,
      exitCode: Deferred.await(exitCode),
      untilWanted: Effect.whileLoop({ while: () => !isWanted(), body: () => changed.await, step: constVoid }),
      wasInterrupted: () => Keys.CTRL_C.test(keyboard.waiting()),
      remember: () => {
        const frozen = display.frozen()
        isFallingAsleep = agent === undefined && frozen !== undefined && !isWanted() && !isEnding
        return frozen && isFallingAsleep ? { mode, frozen, size: drawnAt } : undefined
      },
    } satisfies Terminal
  })
