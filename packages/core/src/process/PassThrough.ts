/** Runs the agent on this process's own stdio, so that nothing at all stands between it and the editor. */
import { spawn } from "node:child_process"
import * as Effect from "effect/Effect"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"

export const run = ([file = "", ...args]: ReadonlyArray<string>): Attempt<void> =>
  Effect.callback((resume) => {
    const child = spawn(file, args, { stdio: "inherit", windowsHide: true })
    child.on("error", ({ message }) => resume(TorporError.invalid(`The agent cannot start: ${message}.`)))
    child.on("exit", (code, signal) => {
      const detail = `The agent exited with ${code ?? signal}.`
      resume(code === 0 ? Effect.void : TorporError.make({ _tag: "Unavailable", detail }))
    })
    // The editor meant its signal for the agent.
    return Effect.sync(() => child.kill("SIGTERM"))
  })
