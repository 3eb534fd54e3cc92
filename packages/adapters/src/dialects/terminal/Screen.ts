/** An emulator that is shown all of the agent's output, so that Torpor knows what the user sees. */
import { createRequire } from "node:module"
import type * as Xterm from "@xterm/headless"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Size } from "@torpor/core/process/Pty"

export interface View {
  readonly rows: ReadonlyArray<string>
  readonly cursor: { readonly row: number; readonly column: number }
  /** Whether what follows the cursor is dim, as a suggestion is. */
  readonly isDimAfterCursor: boolean
  readonly isAlternate: boolean
  readonly reportsMouse: boolean
  readonly reportsPastes: boolean
}

export interface Screen {
  readonly write: (bytes: Uint8Array | string) => void
  /** Waits until all that was written is on the screen. */
  readonly settled: Effect.Effect<void>
  readonly resize: (size: Size) => void
  readonly view: () => View
  /** What the agent last said of itself by OSC 7501: `idle`, `working`, `done` or `blocked`. */
  readonly state: () => string | undefined
}

const PROGRAM_STATUS = 7501

/** `onChange` runs once something that was written is on the screen. */
export const make = ({ columns, rows }: Size, onChange: () => void): Screen => {
  const xterm: typeof Xterm = createRequire(import.meta.url)("@xterm/headless")
  const terminal = new xterm.Terminal({ cols: columns, rows, scrollback: 0, allowProposedApi: true, logLevel: "off" })
  let state: string | undefined

  terminal.parser.registerOscHandler(PROGRAM_STATUS, (payload) => {
    state = /^state=(\w+)/.exec(payload)?.[1] ?? state
    return true
  })
  terminal.onWriteParsed(onChange)

  return {
    write: (bytes) => terminal.write(bytes),
    settled: Effect.callback((resume) => terminal.write("", () => resume(Effect.void))),
    resize: (size) => terminal.resize(size.columns, size.rows),
    state: () => state,
    view: () => {
      const buffer = terminal.buffer.active
      const cursor = { row: buffer.cursorY, column: buffer.cursorX }
      return {
        rows: Arr.makeBy(terminal.rows, (row) => buffer.getLine(row)?.translateToString(true).trimEnd() ?? ""),
        cursor,
        isDimAfterCursor: Boolean(
          buffer
            .getLine(cursor.row)
            ?.getCell(cursor.column + 1)
            ?.isDim(),
        ),
        isAlternate: buffer.type === "alternate",
        reportsMouse: terminal.modes.mouseTrackingMode !== "none",
        reportsPastes: terminal.modes.bracketedPasteMode,
      }
    },
  }
}
