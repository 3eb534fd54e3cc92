/** Runs an agent on a pseudo-terminal of its own. The native module is optional, and is loaded only here. */
import { writeSync } from "node:fs"
import { createRequire } from "node:module"
import type * as NodePty from "@lydell/node-pty"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { AdapterError } from "../model/AdapterError.ts"
import type { Env } from "../model/Thread.ts"
import { withLimits } from "./AgentProcess.ts"
import * as Inherited from "./Inherited.ts"
import type { ProcessTree } from "./ProcessTree.ts"

export interface Size {
  readonly columns: number
  readonly rows: number
}

export interface Options {
  readonly command: ReadonlyArray<string>
  readonly cwd: string
  readonly env: Env
  readonly tree: ProcessTree
  readonly size: Size
  readonly onOutput: (bytes: Buffer) => void
}

export interface Pty {
  readonly pid: number
  readonly write: (bytes: Buffer) => void
  readonly resize: (size: Size) => void
  readonly signal: (signal: NodeJS.Signals) => void
  /** Stops the agent's process group, or lets it go on, as a shell's job control does. */
  readonly setStopped: (isStopped: boolean) => void
  readonly hasExited: () => boolean
  /** Comes after all of its output. As in a shell, a signal gives 128 and its number. */
  readonly exitCode: Effect.Effect<number>
}

const load = (): typeof NodePty => createRequire(import.meta.url)("@lydell/node-pty")

/** Why no agent can be run on a pseudo-terminal here, if that is so. */
export const whyUnavailable = (): string | undefined => {
  if (process.platform === "win32") return "Torpor cannot stand in front of a terminal on Windows"
  return Option.isSome(Option.liftThrowable(load)())
    ? undefined
    : "The optional package @lydell/node-pty is not installed, or has no build for this system"
}

const RETRY_MS = 2

/** node-pty's own writes block. During a long paste, that would deadlock with an agent that waits to be read. */
const writerTo = (fd: number, isOpen: () => boolean): Pty["write"] => {
  let waiting: Buffer = Buffer.alloc(0)
  const flush = () => {
    try {
      while (isOpen() && waiting.length > 0) waiting = waiting.subarray(writeSync(fd, waiting))
    } catch (error) {
      // Any other error means that the agent has gone, which its exit tells.
      if (Predicate.hasProperty(error, "code") && error.code === "EAGAIN") setTimeout(flush, RETRY_MS)
    }
  }
  return (bytes) => {
    const wasIdle = waiting.length === 0
    waiting = wasIdle ? bytes : Buffer.concat([waiting, bytes])
    if (wasIdle) flush()
  }
}

/** The agent leads a session of its own. It gets SIGHUP when this process ends, as it would from a terminal that closes. */
export const spawn: (options: Options) => Effect.Effect<Pty, AdapterError> = Effect.fnUntraced(function* (
  options: Options,
) {
  const { cwd, env, tree, size, onOutput } = options
  const [file = "", ...args] = withLimits(options, Inherited.of(env))
  const settings = { cwd, env: { ...env, ...tree.env }, cols: size.columns, rows: size.rows, encoding: null }
  const child = yield* Effect.try({
    // node-pty's types leave out its descriptor.
    try: () => load().spawn(file, args, settings) as NodePty.IPty & { readonly fd: number },
    catch: (error) => new AdapterError({ kind: "missing", message: `no terminal could be opened: ${String(error)}` }),
  })
  const exitCode = Deferred.makeUnsafe<number>()
  const hasExited = () => Deferred.isDoneUnsafe(exitCode)
  child.onData((bytes) => onOutput(Buffer.from(bytes)))
  child.onExit((exit) => Deferred.doneUnsafe(exitCode, Effect.succeed(exit.signal ? 128 + exit.signal : exit.exitCode)))
  yield* tree.ownAgent(child.pid, true)

  /** These fail in the moment between the agent's exit and the news of it. */
  const whileAlive = (act: () => void) => {
    if (!hasExited()) Option.liftThrowable(act)()
  }
  return {
    pid: child.pid,
    write: writerTo(child.fd, () => !hasExited()),
    resize: ({ columns, rows }) => whileAlive(() => child.resize(columns, rows)),
    signal: (signal) => whileAlive(() => child.kill(signal)),
    // The kernel ignores SIGTSTP in a group that no shell controls.
    setStopped: (isStopped) => whileAlive(() => process.kill(-child.pid, isStopped ? "SIGSTOP" : "SIGCONT")),
    hasExited,
    exitCode: Deferred.await(exitCode),
  } satisfies Pty
}, Effect.uninterruptible)
