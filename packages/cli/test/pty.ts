/** A terminal with one program in it. Unlike tmux, it tells of each change to its screen at once. */
import { createRequire } from "node:module"
import type * as NodePty from "@lydell/node-pty"
import type * as Xterm from "@xterm/headless"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"

const require = createRequire(import.meta.url)
const [cols, rows] = [100, 30]

export const open = ([file = "", ...args]: ReadonlyArray<string>, cwd: string, env: Record<string, string>) => {
  const pty: typeof NodePty = require("@lydell/node-pty")
  const xterm: typeof Xterm = require("@xterm/headless")
  const terminal = new xterm.Terminal({ cols, rows, scrollback: 0, allowProposedApi: true })
  const child = pty.spawn(file, args, { cols, rows, cwd, env: { ...env, TERM: "xterm-256color", LANG: "C.UTF-8" } })
  let isOpen = true
  const exited = new Promise<void>((resolve) => child.onExit(() => ((isOpen = false), resolve())))
  const write = (text: string) => (isOpen ? child.write(text) : undefined)
  child.onData((text) => terminal.write(text))
  terminal.onData(write)
  const screen = () =>
    Arr.makeBy(rows, (row) => terminal.buffer.active.getLine(row)?.translateToString(true)).join("\n")

  /** Waits until the screen shows that. It fails if the program exits first. */
  const sees = (wanted: RegExp) =>
    Effect.callback<void, { readonly message: string }>((resume) => {
      if (wanted.test(screen())) return resume(Effect.void)
      const watch = terminal.onWriteParsed(() => wanted.test(screen()) && (watch.dispose(), resume(Effect.void)))
      void exited.then(() => resume(Effect.fail({ message: `it exited, and showed:\n${screen().trim()}` })))
      return Effect.sync(() => watch.dispose())
    })

  return {
    pid: child.pid,
    screen,
    sees,
    type: (text: string) => Effect.sync(() => write(text)),
    /** Calls back at the next output, before the emulator has read it. */
    atNextOutput: (listener: () => void) => {
      const watch = child.onData(() => (watch.dispose(), listener()))
    },
    isOpen: () => isOpen,
    exited: Effect.promise(() => exited),
  }
}

export type Terminal = ReturnType<typeof open>
