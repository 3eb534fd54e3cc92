/** Runs the agent on this process's own stdio, so that nothing at all stands between it and whoever called. */
import { spawn } from "node:child_process"
import { constants } from "node:os"
import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"

/** How long the first line may take before the agent is started without it. */
const SILENCE_MS = 300

type Fail = (failure: TorporError.TorporError) => void

const exitLike = (code: number | null, signal: NodeJS.Signals | null): never => {
  if (signal !== null) process.removeAllListeners(signal).kill(process.pid, signal)
  return process.exit(signal === null ? code : 128 + constants.signals[signal])
}

/** Until `abandon` is called, the agent gets this process's signals, and its exit is this process's own. */
const start = ([file = "", ...args]: ReadonlyArray<string>, stdin: "inherit" | "pipe", fail: Fail) => {
  const child = spawn(file, args, { stdio: [stdin, "inherit", "inherit"], windowsHide: true })
  // A terminal sends its Ctrl+C to the agent too.
  const forward = (signal: NodeJS.Signals) => {
    if (signal !== "SIGINT" || !isatty(0)) child.kill(signal)
  }
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const
  for (const signal of signals) process.on(signal, forward)
  child.on("error", ({ message }) => fail(TorporError.invalid(`The agent cannot start: ${message}.`)))
  child.on("exit", exitLike).stdin?.on("error", () => {})
  return {
    stdin: child.stdin,
    abandon: () => {
      for (const signal of signals) process.off(signal, forward)
      child.off("exit", exitLike).stdin?.end()
      child.kill("SIGTERM")
    },
  }
}

/** This process ends when the agent does, with the same code or signal. Nothing interrupts it: a signal is for the agent. */
export const run = (command: ReadonlyArray<string>): Attempt<never> =>
  Effect.uninterruptible(Effect.callback((resume) => void start(command, "inherit", resume)))

/**
 * Like `run`, unless the caller turns out to be a client of the protocol: then it returns, with stdin still unread. A client
 * speaks first, and never on a terminal. Other callers may never speak, so after a silence the agent is started all the same.
 * If a client's first line comes only then, that agent has been told nothing, and is ended.
 */
export const runUnless = (command: ReadonlyArray<string>, isProtocol: (line: string) => boolean): Attempt<void> => {
  if (isatty(0)) return run(command)
  const decide = Effect.callback<void, TorporError.TorporError>((resume) => {
    const { stdin } = process
    let head = Buffer.alloc(0)
    let agent: ReturnType<typeof start> | undefined
    let isDecided = false
    const started = () => (agent ??= start(command, "pipe", resume))
    // After a stall, timers run before waiting input is read.
    setTimeout(() => setImmediate(() => isDecided || started()), SILENCE_MS).unref()

    const onLine = (line: string) => {
      isDecided = true
      stdin.off("readable", read).off("end", onEnd).off("error", onEnd)
      if (isProtocol(line)) {
        agent?.abandon()
        stdin.unshift(head)
        return resume(Effect.void)
      }
      const input = started().stdin
      input?.write(head)
      if (input) stdin.pipe(input)
    }
    const onEnd = () => onLine("")
    const read = () => {
      for (let chunk: Buffer | null; (chunk = stdin.read()) !== null;) {
        head = Buffer.concat([head, chunk])
        const line = chunk.includes("\n") ? /\S[^\n]*\n/.exec(head.toString())?.[0] : undefined
        if (line !== undefined) return onLine(line)
      }
    }
    stdin.on("readable", read).on("end", onEnd).on("error", onEnd)
  })
  return Effect.uninterruptible(decide)
}
