/**
 * Asks Claude Code to exit as a user would, with Ctrl+D twice. That is a fresh probe too: with timers or background work, it
 * asks what to do instead. Enter is never sent, since its first choice is to stop them.
 */
import * as Effect from "effect/Effect"
import * as Prompt from "./Prompt.ts"
import type { Ui } from "./Ui.ts"

export type Answer = "exits" | "has work" | "stays"

const CTRL_D = "\x04"
const ESCAPE = "\x1b"
const ANSWER_MS = 4000

export const ask: (ui: Ui) => Effect.Effect<Answer> = Effect.fnUntraced(function* (ui: Ui) {
  const press = (key: string, until: () => boolean) => {
    ui.type(key)
    return Effect.timeoutOption(ui.until(until), ANSWER_MS)
  }
  const offersExit = () => ui.prompt()?.offersExit === true
  const isExiting = () => ui.pty.hasExited() || !ui.screen.view().reportsPastes
  const asksAboutWork = () => Prompt.asksAboutWork(ui.screen.view())

  // While an earlier offer stands, one press would exit, with no check in between.
  yield* Effect.timeoutOption(
    ui.until(() => !offersExit()),
    ANSWER_MS,
  )
  if (offersExit()) return "stays"

  // Its offer shows that it has taken every earlier key. The second press would end a turn that one of them began.
  yield* press(CTRL_D, offersExit)
  if (!offersExit() || ui.prompt()?.hasDraft || ui.status()?.status !== "idle") return "stays"

  yield* press(CTRL_D, () => isExiting() || asksAboutWork())
  if (isExiting()) return "exits"
  if (ui.prompt() !== undefined) return "stays"
  // Any dialog that has opened is the answer to that key.
  yield* press(ESCAPE, () => ui.prompt() !== undefined)
  return "has work"
})
