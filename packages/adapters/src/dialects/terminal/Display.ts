/** The way out to the user's terminal. While the agent is gone, its last screen stays there, frozen. */
import * as Schema from "effect/Schema"
import type { View } from "./Screen.ts"

/** What is needed to leave a frozen screen, or to draw over it. */
export const Frozen = Schema.Struct({ isAlternate: Schema.Boolean, cursorRow: Schema.Int })
export type Frozen = typeof Frozen.Type

export interface Display {
  readonly show: (bytes: Buffer) => void
  /** Keeps the agent's output back from now on. */
  readonly hold: () => void
  /** Shows what was kept back, in one step and in place of a frozen screen. */
  readonly release: () => void
  /** The agent has gone. What it wrote as it left is dropped, and the screen from before that stays. */
  readonly freeze: (view: View) => void
  readonly frozen: () => Frozen | undefined
  /** Writes a message over the end of a frozen screen. */
  readonly notify: (message: string) => void
}

const csi = (...codes: ReadonlyArray<string>) => codes.map((code) => `\x1b[${code}`).join("")

/** Mouse, focus and theme reports. */
const REPORTS_OFF = csi("?1003l", "?1002l", "?1000l", "?1006l", "?1004l", "?2031l")
const CLICKS_ON = csi("?1000h", "?1002h", "?1006h")
/** Each of a terminal's two screens has its own setting of Kitty's keyboard protocol. */
const PLAIN_KEYS = csi("<u", ">4m")

/** Undoes all that Claude Code does to a terminal. Leaving the alternate screen moves the cursor, so it is left only if it is on. */
export const reset = (isAlternate: boolean): string =>
  REPORTS_OFF + (isAlternate ? PLAIN_KEYS + csi("?1049l") : "") + PLAIN_KEYS + csi("?2004l", "0m", "?25h")

/** For when it is not known which screen is on. The cursor is saved first, so that on the main screen it stays where it is. */
export const RESET_BLINDLY: string = `\x1b7${reset(true)}`

/** Gives the terminal back to the user's shell, below what is on a frozen screen. The cursor is two rows above its end. */
export const leave = ({ isAlternate }: Frozen): string =>
  `${reset(isAlternate)}\x1b]0;\x07${isAlternate ? "" : "\r\n\r\n\r\n"}`

/** Makes room for a new agent. On the main screen it prints the whole conversation again, so the old one's is erased. */
const erase = ({ isAlternate, cursorRow }: Frozen): string =>
  reset(isAlternate) + (isAlternate ? "" : `${cursorRow > 0 ? csi(`${cursorRow}A`) : ""}\r${csi("J")}`)

export const make = (write: (bytes: Buffer | string) => void, frozen: Frozen | undefined): Display => {
  let held: Array<Buffer> | undefined = frozen && []
  return {
    show: (bytes) => (held === undefined ? write(bytes) : void held.push(bytes)),
    hold: () => void (held ??= []),
    release: () => {
      if (held === undefined) return
      // As a synchronised update, so that nothing flickers.
      const [before, after] = [csi("?2026h") + (frozen ? erase(frozen) : ""), csi("?2026l")]
      write(Buffer.concat([Buffer.from(before), ...held, Buffer.from(after)]))
      held = frozen = undefined
    },
    freeze: ({ isAlternate, cursor, reportsMouse }) => {
      held = []
      if (frozen !== undefined) return
      frozen = { isAlternate, cursorRow: cursor.row }
      // A click or the wheel should wake the agent, and a mouse that passes by should not.
      write(REPORTS_OFF + (reportsMouse ? CLICKS_ON : ""))
    },
    frozen: () => frozen,
    notify: (message) => {
      write(`\r${csi("0m", "J", "7m")}${message.replace(/\p{Cc}+/gu, " ")}${csi("0m")}`)
    },
  }
}
