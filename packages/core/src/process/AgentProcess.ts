import { spawn as spawnChild } from "node:child_process"
import { once } from "node:events"
import { accessSync, constants, existsSync } from "node:fs"
import { resolve } from "node:path"
import { finished, getDefaultHighWaterMark, setDefaultHighWaterMark } from "node:stream"
import { stripVTControlCharacters } from "node:util"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import type * as Scope from "effect/Scope"
import * as Inherited from "./Inherited.ts"
import * as Prlimit from "./Prlimit.ts"
import { limitMarkOf } from "./ProcessTable.ts"
import type { ProcessTree } from "./ProcessTree.ts"
import { hasCode } from "./System.ts"
import * as Watchdog from "./Watchdog.ts"
import type { Env } from "../model/Thread.ts"
import * as Lines from "../wire/Lines.ts"
import { AdapterError, type Evidence } from "../model/AdapterError.ts"

export interface Options extends Lines.Handlers {
  readonly command: ReadonlyArray<string>
  readonly cwd: string
  readonly env: Env
  readonly tree: ProcessTree
  /** Whether it stays in this host's process group, so that what a client sends to that group reaches it too. */
  readonly inHostsGroup?: boolean
  /** Whether it is killed if this host is. Only for a wrapper, which holds no work itself. */
  readonly diesWithHost?: boolean | undefined
  /** What its last words must not hold, besides the environment. By default, all of its arguments. */
  readonly secrets?: () => Env
  /** Runs once, with its last words on stderr, when the process has exited, its output has ended, or `onFrame` threw. */
  readonly onEnd: (detail: string) => void
  readonly onStderr?: (text: string) => void
}

/** An agent that speaks newline-delimited JSON on stdio. */
export interface AgentProcess {
  readonly pid: number
  /** Returns false if the way in is already closed, so that the agent certainly did not see the line. */
  readonly writeLine: (line: string) => boolean
  readonly write: (frame: unknown) => boolean
  /** Stops and restarts the reading of its output, for a reader that cannot keep up. */
  readonly pause: () => void
  readonly resume: () => void
  /** Sends it SIGTERM, for an agent that takes that as a request to exit. Returns false if it has gone. */
  readonly terminate: () => boolean
  /** The exit code, or the name of the signal that ended it. */
  readonly exit: Effect.Effect<number | string>
  /** Ready-made evidence for a connection's `close`. */
  readonly close: { readonly transport: Evidence; readonly output: Evidence }
}

const STDERR_KEPT = 8192

/** A key in base64 may begin with a slash too. */
const isPath = (value: string): boolean => existsSync(/^\/[^/:]+/.exec(value)?.[0] ?? "")

/** A value, and each part of it that looks like a key, as in a list of headers or in JSON. */
const partsOf = (value: string): ReadonlyArray<string> => [
  value,
  value.trim(),
  ...value.split(/[\s"'=:,;{}[\]]+/).filter((part) => part.length >= 16 || /\d/.test(part)),
]

/** The values among a command's arguments, in the form that `redact` takes. */
export const argumentsOf = ([, ...args]: ReadonlyArray<string>): Env =>
  Object.fromEntries(args.map((arg, i) => [`ARGUMENT_${i + 1}`, arg.replace(/^--?[\w-]+=?/, "")]))

/**
 * Agents print their environment when they fail. Any value in it but a path may be a credential. The longest goes first,
 * since it may hold a shorter one.
 */
export const redact = (text: string, env: Env): string =>
  Object.entries(Record.remove(env, Inherited.VARIABLE))
    .flatMap(([name, value]) => partsOf(value).map((part) => [name, part] as const))
    .filter(([, value]) => value.length >= 8 && text.includes(value) && !isPath(value))
    .sort(([, a], [, b]) => b.length - a.length)
    .reduce((text, [name, value]) => text.replaceAll(value, () => `$${name}`), text)

/** A paused pipe is read on until its buffer is full, and `spawn` has no option for that buffer's size. */
const unbuffered = <A>(start: () => A): A => {
  const usual = getDefaultHighWaterMark(false)
  setDefaultHighWaterMark(false, 1)
  try {
    return start()
  } finally {
    setDefaultHighWaterMark(false, usual)
  }
}

const isExecutable = (file: string): boolean => Option.isSome(Option.liftThrowable(accessSync)(file, constants.X_OK))

/**
 * The command behind `prlimit`, which sets the limit mark and the sender's limits, and becomes the agent under the same
 * pid. A command that cannot be run is left as it is, so that the error is its own.
 */
export const withLimits = (
  { command, cwd, env, tree }: Pick<Options, "command" | "cwd" | "env" | "tree">,
  sender: Inherited.Inherited,
): ReadonlyArray<string> => {
  const [file = ""] = command
  const prlimit = Prlimit.program()
  const folders = file.includes("/") ? [""] : (env.PATH ?? "/usr/bin:/bin").split(":")
  if (prlimit === undefined || !folders.some((folder) => isExecutable(resolve(cwd, folder, file)))) return command
  const flags = Prlimit.flags(Inherited.limitsFor(sender, limitMarkOf(tree.lineage().marker)))
  return flags.length === 0 ? command : [prlimit, ...flags, "--", ...command]
}

/**
 * Starts an agent, by default in a process group of its own. Effect's spawner signals that group when its Scope closes, which would
 * kill the work that Torpor promises to keep. This Scope only lets go of the pipes.
 */
export const spawn: (options: Options) => Effect.Effect<AgentProcess, AdapterError, Scope.Scope> = Effect.fnUntraced(
  function* (options: Options) {
    const [file = ""] = options.command
    const failure = (error: unknown) => {
      const why = redact(`"${file}" did not start: ${String(error)}`, options.env)
      const message = hasCode(error, "ENOENT") ? `the command "${file}" was not found` : why
      return new AdapterError({ kind: "missing", message })
    }

    const env = { ...Record.remove(options.env, Inherited.VARIABLE), ...options.tree.env }
    const child = yield* Effect.try({
      try: () => {
        const sender = Inherited.of(options.env)
        const [program = "", ...args] = withLimits(options, sender)
        const settings = { cwd: options.cwd, env, detached: !options.inHostsGroup }
        const start = options.tree.spawn ?? spawnChild
        return Inherited.apply(sender, () => unbuffered(() => start(program, args, settings)))
      },
      catch: failure,
    })
    const { pid, stdin, stdout, stderr } = child
    if (pid === undefined || !stdin || !stdout || !stderr)
      return yield* failure((yield* Effect.promise(() => once(child, "error")))[0])

    const exit = Deferred.makeUnsafe<number | string>()
    const drained = Deferred.makeUnsafe<string, AdapterError>()
    let lastWords = ""
    let ended = false
    let lingering: NodeJS.Timeout | undefined
    const endWith = (detail: string) => {
      clearTimeout(lingering)
      if (ended) return
      ended = true
      options.onEnd(detail)
    }
    const end = () => {
      const status = child.exitCode ?? child.signalCode
      const how = status === null ? "closed its output" : `exited with ${status}`
      const secrets = { ...options.env, ...(options.secrets?.() ?? argumentsOf(options.command)) }
      const words = redact(stripVTControlCharacters(lastWords), secrets).trim().replace(/\s+/g, " ").slice(-400)
      endWith(`the agent ${how}${words === "" ? "" : ` (${words})`}`)
    }
    // `close` comes after the exit and all output. It never comes while a survivor holds a pipe, so do not depend on it.
    // After a stall, timers run before the news of an exit is read.
    const endSoon = () => void (lingering ??= setTimeout(() => setImmediate(end), 100))

    const onFrame: Options["onFrame"] = (frame, line) => {
      try {
        options.onFrame(frame, line)
      } catch (error) {
        // Thrown from a stream's callback, it would end the host and with it every other thread.
        endWith(redact(`the agent's output could not be handled (${String(error)})`, options.env))
      }
    }
    Lines.read(stdout, { onFrame, onBadLine: options.onBadLine })
    stdout
      .on("end", () => Deferred.doneUnsafe(drained, Effect.succeed("stdout was read to its end")))
      .on("close", endSoon)
    stdout.on("error", ({ message }) => Deferred.doneUnsafe(drained, new AdapterError({ kind: "agent", message })))
    stderr.setEncoding("utf8").on("data", (text: string) => {
      lastWords = (lastWords + text).slice(-STDERR_KEPT)
      options.onStderr?.(text)
    })
    stdin.on("error", endSoon)
    child.on("error", ({ message }) => {
      lastWords += message
      endSoon()
    })
    child.on("close", end).on("exit", (code, signal) => {
      Deferred.doneUnsafe(exit, Effect.succeed(code ?? signal ?? "an unknown status"))
      endSoon()
    })

    const callOffWatchdog = options.diesWithHost ? Watchdog.start(child) : undefined
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        callOffWatchdog?.()
        end()
        for (const pipe of [stdin, stdout, stderr]) pipe.destroy()
        child.unref()
      }),
    )
    yield* options.tree.ownAgent(pid, true)

    const writeLine = (line: string): boolean => {
      if (!stdin.writable) return false
      stdin.write(`${line}\n`)
      return true
    }
    return {
      pid,
      writeLine,
      write: (frame: unknown) => writeLine(JSON.stringify(frame)),
      // What an agent that has exited left in the pipe is little, and must be read before its end is told.
      pause: () => (Deferred.isDoneUnsafe(exit) ? undefined : void stdout.pause()),
      resume: () => void stdout.resume(),
      terminate: () => child.kill("SIGTERM"),
      exit: Deferred.await(exit),
      close: {
        transport: Effect.callback<string>((resume) => {
          finished(stdin.end(), { readable: false }, () => resume(Effect.succeed("stdin was closed")))
        }),
        output: Deferred.await(drained),
      },
    }
  },
  Effect.uninterruptible,
)
