/**
 * The user's terminal, on this process's stdin. Its mode is set with `stty`: Node's raw mode still translates newlines, which
 * garbles an editor that the agent opens, and Node cannot restore a mode that was saved before a sleep.
 */
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { closeSync } from "node:fs"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"

const env = { PATH: `/usr/bin:/bin:${process.env.PATH}` }

const stty = (...args: ReadonlyArray<string>): string | undefined => {
  const { status, stdout } = spawnSync("stty", args, { env, stdio: ["inherit", "pipe", "ignore"], encoding: "utf8" })
  return status === 0 ? stdout.trim() : undefined
}

/** The terminal's present mode, in a form that `setMode` takes. */
export const mode = (): string | undefined => stty("-g")

export const setMode = (mode: string): void => void stty(mode)

export const makeRaw = (): void => void stty("raw", "-echo", "-iexten")

/** What gives a terminal back to the user's shell: text to write to it, and the mode that it had. */
export interface Reset {
  readonly text: string
  readonly mode: string
}

/** Restores the mode for good. As it exits, Node would put back the one that it started in, unless its stdio is closed. */
export const restore = ({ text, mode }: Reset): void => {
  process.stdout.write(text)
  setMode(mode)
  process.once("exit", () => [0, 1, 2].forEach((descriptor) => Option.liftThrowable(closeSync)(descriptor)))
}

/** Stops this process's job, as Ctrl+Z does. It returns once the user's shell has continued it. */
export const suspend = (): void => void process.kill(0, "SIGTSTP")

/** A job that is stopped is not told of a new size. */
export const refreshSize = (): void => void process.emit("SIGWINCH", "SIGWINCH")

/** Until the Scope closes, the signals that would end this process go to that handler alone. */
export const onSignals = (handler: (signal: NodeJS.Signals) => void): Effect.Effect<void, never, Scope.Scope> =>
  Effect.forEach(
    ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const,
    (signal) =>
      Effect.acquireRelease(
        Effect.sync(() => process.removeAllListeners(signal).on(signal, handler)),
        () => Effect.sync(() => process.off(signal, handler)),
      ),
    { discard: true },
  )

/** Until the Scope closes, a shell waits beside this process, and writes that text to the terminal if this process is killed. */
export const writeIfKilled = (text: string): Effect.Effect<void, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const script = 'read -r line || printf %s "$1"'
      const shell = spawn("/bin/sh", ["-c", script, "torpor-guard", text], {
        env,
        stdio: ["pipe", "inherit", "ignore"],
        detached: true,
      })
      return { input: shell.stdin.on("error", constVoid), gone: once(shell, "close").catch(constVoid) }
    }),
    ({ input, gone }) => Effect.promise(() => (input.end("\n"), gone)),
  ).pipe(Effect.asVoid)
