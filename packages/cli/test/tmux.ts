/** A tmux server of a sandbox's own, in which a test plays the user of a terminal. It ends with the sandbox's other processes. */
import { execFileSync } from "node:child_process"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { withoutDialogs } from "@torpor/adapters/dialects/terminal/Check"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import type { Sandbox } from "@torpor/adapters/testing/Sandbox"
import * as Proc from "@torpor/adapters/testing/witness/Linux"

/** Changes Claude Code's state file. */
export const amendState = ({ home }: Sandbox, change: object) => {
  const file = join(home, ".claude.json")
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...change }))
}

const quote = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`

const TMUX = execFileSync("/bin/sh", ["-c", "command -v tmux || echo tmux"], { encoding: "utf8" }).trim()

export const make = (sandbox: Sandbox, env: Record<string, string>) => {
  amendState(sandbox, withoutDialogs(sandbox.cwd))
  const config = join(sandbox.home, "tmux.conf")
  writeFileSync(config, "set -g status off\nset -g focus-events on\n")
  const tmux = (args: ReadonlyArray<string>, input?: string) =>
    execFileSync(TMUX, ["-u", "-S", join(sandbox.home, "tmux.sock"), "-f", config, ...args], {
      cwd: sandbox.cwd,
      env: { ...env, LANG: "C.UTF-8", PS1: "$ " },
      encoding: "utf8",
      input,
    })

  /** Opens a terminal of 100 by 30, with a shell. */
  const open = () => {
    const size = ["-x", "100", "-y", "30"]
    const pane = tmux(["new-session", "-dP", "-F", "#{pane_id}", ...size, "bash", "--norc", "--noprofile"]).trim()
    const inPane = (command: string, ...args: ReadonlyArray<string>) =>
      Effect.sync(() => tmux([command, "-t", pane, ...args]))
    const screen = inPane("capture-pane", "-p")
    const show = (format: string) => Effect.map(inPane("display-message", "-p", format), (text) => text.trim())
    const type = (text: string) => inPane("send-keys", "-H", ...Array.from(Buffer.from(text), (_) => _.toString(16)))
    const sees = (wanted: string | RegExp) =>
      eventually(screen, (text) => (typeof wanted === "string" ? text.includes(wanted) : wanted.test(text)))

    return {
      screen,
      show,
      /** Sends these bytes, as a terminal would for keys. */
      type,
      sees,
      inColour: inPane("capture-pane", "-pe"),
      paste: (text: string) =>
        Effect.andThen(
          Effect.sync(() => tmux(["load-buffer", "-"], text)),
          inPane("paste-buffer", "-dp"),
        ),
      resize: (columns: number, rows: number) => inPane("resize-window", "-x", `${columns}`, "-y", `${rows}`),
      close: inPane("kill-pane"),
      /** Has the shell run a command. */
      run: (command: ReadonlyArray<string>) => Effect.andThen(sees(/^\$$/m), type(`${command.map(quote).join(" ")}\r`)),
      /** The pid of the command that the shell is running, or the shell's own. */
      foreground: Effect.map(show("#{pane_pid}"), (shell) =>
        Number(Proc.read(Number(shell), "stat").split(") ")[1]?.split(" ")[5]),
      ),
    }
  }
  return { open }
}

export type Pane = ReturnType<ReturnType<typeof make>["open"]>

/** The bottom of Claude Code's screen, when it is ready for a message. */
export const EMPTY_PROMPT = /^❯\s*\n─+\n(.*\n)?.* on\b/m
