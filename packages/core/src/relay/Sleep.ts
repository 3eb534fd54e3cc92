/**
 * A host weighs as much as an idle agent, so a drop-in with nothing loaded sleeps. It replaces itself with a shell, which waits
 * for the client's next byte and then replaces itself with the drop-in again. The pid and the pipes stay the same throughout.
 *
 * What the drop-in must remember may hold credentials. It rides in the shell's environment, and is never on disk.
 */
import { resolve } from "node:path"
import { deflateRawSync, inflateRawSync } from "node:zlib"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Host } from "../host/Host.ts"
import { Env } from "../model/Thread.ts"
import { type Attempt, unavailable } from "../model/TorporError.ts"
import * as Exec from "../process/Exec.ts"
import type { Reset } from "../process/Tty.ts"
import * as Environment from "../thread/Environment.ts"

const STATE = "TORPOR_SLEEP_STATE_"
const FIRST_BYTE = "TORPOR_SLEEP_BYTE"
const RESET_TEXT = "TORPOR_SLEEP_RESET"
const RESET_MODE = "TORPOR_SLEEP_MODE"

/** Linux takes 128 kB in one variable, and macOS 1 MB in all. With more than this to remember, a drop-in stays awake. */
const VARIABLE_LENGTH = 100_000
const MAX_VARIABLES = 4

/** How long all must have been quiet, unless the idle timeout is shorter. A client's messages often come in bursts. */
const QUIET_MS = 2000

/** `dd` takes one byte and leaves the rest in the pipe, and the dot keeps a newline from being trimmed. */
const READ_PIPE = `
byte=$(exec 2>/dev/null; dd bs=1 count=1; echo .)
export ${FIRST_BYTE}="$(printf %s "\${byte%.}" | od -An -tx1)"`

/**
 * On a terminal, a new size wakes it too, and a signal must not leave the terminal raw. A shell runs its traps only while it
 * waits for a background job, so the byte comes through a file, which has no name.
 */
const READ_TERMINAL = `
reset() { kill $reader 2>/dev/null; printf %s "$${RESET_TEXT}"; stty "$${RESET_MODE}"; }
trap 'reset; exit 129' HUP; trap 'reset; exit 130' INT QUIT; trap 'reset; exit 143' TERM
trap 'kill $reader 2>/dev/null' WINCH
file=$(mktemp) && { exec 4>"$file" 5<"$file"; rm "$file"; } || exec 4>/dev/null 5</dev/null
exec 3<&0
dd bs=1 count=1 <&3 >&4 2>/dev/null & reader=$!
until wait; do :; done 2>/dev/null
reader=
export ${FIRST_BYTE}="$(od -An -tx1 <&5)"
exec 3<&- 4>&- 5<&-`

/**
 * Its arguments are the working folder, the path of Torpor's script, and then the command that wakes. It enters the folder anew,
 * which may have been removed and made again. At the end of the input it wakes too, so that the drop-in can tidy up.
 */
const shellScript = (isTerminal: boolean) => `
PATH=$PATH:/usr/bin:/bin
${isTerminal ? READ_TERMINAL : READ_PIPE}
for needed in "$1" "$2" "$3"; do
  [ -e "$needed" ] && continue
  ${isTerminal ? "reset" : ""}
  echo "torpor: $needed was removed while this agent slept. Start the agent again." >&2
  exit 1
done
cd "$1"
shift 2
exec "$@"`

/** A shell drops variables with odd names and adds its own, so the environment is remembered too. */
const stateOf = <M>(Memory: Schema.Codec<M, unknown>) =>
  Schema.fromJsonString(Schema.Struct({ env: Env, memory: Memory }))

const UPGRADED =
  "Torpor was replaced by another version while this agent slept. Start the agent again: its conversation is saved."

/** Whether this process is a drop-in that has just woken. It must then go on as one, whatever the config says by now. */
export const isWaking = (): boolean => FIRST_BYTE in process.env

/** If this process has just woken on a terminal: what gives that back to the user's shell. Ask before `wake`. */
export const terminalReset = (): Reset | undefined => {
  const { [RESET_TEXT]: text, [RESET_MODE]: mode } = process.env
  return text === undefined || mode === undefined ? undefined : { text, mode }
}

/** If this process has just woken, restores its environment and its input, and gives what it remembered. */
export const wake = <M>(Memory: Schema.Codec<M, unknown>): Attempt<M | undefined> =>
  Effect.suspend(() => {
    const firstByte = process.env[FIRST_BYTE]
    if (firstByte === undefined) return Effect.undefined
    const packed = Arr.makeBy(MAX_VARIABLES, (index) => process.env[STATE + index] ?? "").join("")
    return Effect.try(() => inflateRawSync(Buffer.from(packed, "base64")).toString()).pipe(
      Effect.flatMap(Schema.decodeEffect(stateOf(Memory))),
      Effect.mapError(() => unavailable(UPGRADED)),
      Effect.map(({ env, memory }) => {
        for (const name of Object.keys(process.env)) delete process.env[name]
        Object.assign(process.env, env)
        process.stdin.unshift(Buffer.from(firstByte.trim(), "hex"))
        return memory
      }),
    )
  })

/** Node leaves its input non-blocking, and `dd` would fail on that. */
const makeInputBlocking = () => {
  const handle = Predicate.hasProperty(process.stdin, "_handle") && process.stdin._handle
  if (Predicate.hasProperty(handle, "setBlocking") && Predicate.isFunction(handle.setBlocking)) handle.setBlocking(true)
}

/** Writes out the output, and lets Node handle a signal that it has caught. A later signal ends the process, as it ends the shell. */
const finishPending = Effect.callback<void>((resume) => {
  const stopCatching = () => {
    for (const signal of ["SIGINT", "SIGTERM"]) process.removeAllListeners(signal)
    resume(Effect.void)
  }
  // Node looks for signals between its timers and its immediates.
  process.stdout.write("", () => setTimeout(() => setImmediate(stopCatching)))
})

/** The step that turns this process into the shell, unless that cannot be done. */
const prepare = (state: string, reset: Reset | undefined): Effect.Effect<never> | undefined => {
  const parts =
    deflateRawSync(state)
      .toString("base64")
      .match(new RegExp(`.{1,${VARIABLE_LENGTH}}`, "g")) ?? []
  const exec = parts.length <= MAX_VARIABLES ? Exec.find() : undefined
  if (exec === undefined) return undefined
  const env = {
    ...Environment.ofProcess(),
    ...(reset && { [RESET_TEXT]: reset.text, [RESET_MODE]: reset.mode }),
    ...Object.fromEntries(parts.map((part, index) => [STATE + index, part])),
  }
  const script = resolve(process.argv[1] ?? "")
  const command = [process.execPath, ...process.execArgv, script, ...process.argv.slice(2)]
  return Effect.map(finishPending, () => {
    // An exec runs no exit handler, such as the one that saves the code cache.
    process.emit("exit", 0)
    makeInputBlocking()
    return exec(
      "/bin/sh",
      ["sh", "-c", shellScript(reset !== undefined), "torpor-asleep", process.cwd(), script, ...command],
      env,
    )
  })
}

export interface Options<M> {
  readonly host: Host["Service"]
  readonly idleTimeoutMs: () => number
  readonly Memory: Schema.Codec<M, unknown>
  /** What a wake needs to know, or nothing while the drop-in is in the midst of something. */
  readonly remember: () => M | undefined
  readonly resetTerminal?: ((memory: M) => Reset) | undefined
}

/**
 * Waits until the host holds nothing and the client is quiet, and then stops reading the client. Any later byte stays in the
 * pipe for the shell to find. It gives the step that falls asleep, which is to be run once the host has been closed.
 */
export const whenDue: <M>(options: Options<M>) => Effect.Effect<Effect.Effect<never>> = Effect.fnUntraced(function* <
  M,
>({ host, idleTimeoutMs, Memory, remember, resetTerminal }: Options<M>) {
  const { stdin, stdout } = process
  while (true) {
    yield* host.untilNoThread
    const { bytesRead } = stdin
    yield* Effect.sleep(Math.min(idleTimeoutMs(), QUIET_MS))
    const isQuiet = stdin.bytesRead === bytesRead && stdin.readableLength + stdout.writableLength === 0
    const memory = isQuiet && host.isEmpty() ? remember() : undefined
    if (memory === undefined) continue
    const fallAsleep = prepare(
      Schema.encodeSync(stateOf(Memory))({ env: Environment.ofProcess(), memory }),
      resetTerminal?.(memory),
    )
    if (fallAsleep === undefined) return yield* Effect.never
    stdin.pause()
    return fallAsleep
  }
})
