/** Runs the agent on this process's own stdio, so that nothing at all stands between it and whoever called. */
import type { StdioOptions } from "node:child_process"
import { constants } from "node:os"
import { isatty } from "node:tty"
import spawn from "cross-spawn"
import * as Effect from "effect/Effect"
import * as TorporError from "../model/TorporError.ts"
import type { Attempt } from "../model/TorporError.ts"

/** How long the first line may take before the agent is started without it. */
const SILENCE_MS = 300

/** How long an agent that was started in vain has to exit by itself. */
const EXIT_MS = 3000

type Fail = (failure: TorporError.TorporError) => void

const exitLike = async (code: number | null, signal: NodeJS.Signals | null): Promise<never> => {
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write("", resolve))
  if (signal !== null) process.removeAllListeners(signal).kill(process.pid, signal)
  return process.exit(signal === null ? code : 128 + constants.signals[signal])
}

/** Unless it is abandoned, the agent gets this process's signals, and its exit is this process's own. */
const start = ([file = "", ...args]: ReadonlyArray<string>, stdio: StdioOptions, fail: Fail) => {
  // On Windows, cross-spawn also runs the `.cmd` launchers that npm makes.
  const child = spawn(file, args, { stdio, windowsHide: true })
  // A terminal sends its Ctrl+C to the agent too.
  const forward = (signal: NodeJS.Signals) => {
    if (signal !== "SIGINT" || !isatty(0)) child.kill(signal)
  }
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const
  for (const signal of signals) process.on(signal, forward)
  child.on("error", ({ message }) => fail(TorporError.invalid(`The agent cannot start: ${message}.`)))
  const onClose = (code: number | null, signal: NodeJS.Signals | null) => void exitLike(code, signal)
  child.on("spawn", () => child.on("close", onClose)).stdin?.on("error", () => {})
  const outputs = [
    [child.stdout, process.stdout],
    [child.stderr, process.stderr],
  ] as const
  for (const [from, to] of outputs) from?.pipe(to)
  return {
    stdin: child.stdin,
    /** Closes its stdin, and waits: a signal could leave a lock of its own in the next agent's way. */
    abandon: Effect.callback<void>((resume) => {
      for (const signal of signals) process.off(signal, forward)
      for (const [from] of outputs) from?.unpipe().resume()
      child.off("close", onClose).on("close", () => resume(Effect.void))
      child.stdin?.end()
    }).pipe(Effect.timeoutOrElse({ duration: EXIT_MS, orElse: () => Effect.sync(() => void child.kill("SIGTERM")) })),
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
    // It gets pipes of its own, since an agent may shut its stdout down as it exits, and a client would need that one.
    const startUnasked = () => {
      if (!isDecided) agent = start(command, "pipe", resume)
    }
    // After a stall, timers run before waiting input is read.
    setTimeout(() => setImmediate(startUnasked), SILENCE_MS).unref()

    const onLine = (line: string) => {
      isDecided = true
      stdin.off("readable", read).off("end", onEnd).off("error", onEnd)
      if (isProtocol(line)) {
        stdin.unshift(head)
        return resume(agent?.abandon ?? Effect.void)
      }
      const input = (agent ?? start(command, ["pipe", "inherit", "inherit"], resume)).stdin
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
