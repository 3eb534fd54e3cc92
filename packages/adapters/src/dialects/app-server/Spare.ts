/** An app-server that is started and greeted ahead of a wake. */
import { open } from "node:fs/promises"
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { AdapterError, Launch, Signal, Spare } from "@torpor/core/adapter/Adapter"
import * as Program from "../../files/Program.ts"
import * as Stamp from "../../files/Stamp.ts"
import * as Connection from "./Connection.ts"
import * as CommandLine from "../../agents/codex/Launch.ts"
import { startupFiles } from "../../agents/codex/Startup.ts"

type Like = Omit<Launch, "emit">

const isScript = async (path: string) => {
  const file = await open(path)
  const { buffer } = await file.read(Buffer.alloc(2)).finally(() => file.close())
  return buffer.toString() === "#!"
}

/**
 * The state of all that a start depends on. There is none where a change could go unseen: behind a wrapper, with
 * arguments of the user's, or with a login in the system's keyring.
 */
const stamp = Effect.fnUntraced(
  function* (command: ReadonlyArray<string>, like: Like) {
    const { env, session } = like
    const [name = ""] = yield* CommandLine.command(command, like)
    const program = yield* Program.locate(name, env, session.cwd)
    if (program === undefined || !basename(program).startsWith("codex")) return undefined
    if (command.slice(1).some((argument) => argument !== "app-server")) return undefined
    if (yield* Effect.tryPromise(() => isScript(program))) return undefined

    const files = yield* startupFiles({ env, cwd: session.cwd })
    return files && (yield* Stamp.of([program, ...files]))
  },
  Effect.orElseSucceed(() => undefined),
)

export const make: (
  command: ReadonlyArray<string>,
  like: Like,
) => Effect.Effect<Spare | undefined, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (command, like) {
  // Taken first, so that a change during the start counts as one after it.
  const started = yield* stamp(command, like)
  if (started === undefined) return undefined

  const early: Array<Signal> = []
  let emit: Launch["emit"] = (signal) => void early.push(signal)
  const connection = yield* Connection.make(command, { ...like, emit: (signal) => emit(signal) })
  // The exit is seen sooner in the process table than in the pipes.
  const isAlive = Effect.match(like.tree.census, {
    onSuccess: ({ agents }) => agents.length > 0 && !early.some(({ _tag }) => _tag === "Exited"),
    onFailure: () => false,
  })
  return {
    fits: () => Effect.flatMap(stamp(command, like), (now) => (now === started ? isAlive : Effect.succeed(false))),
    bind: (launch) =>
      Effect.sync(() => {
        emit = launch.emit
        for (const signal of early.splice(0)) emit(signal)
        return connection
      }),
    dismiss: Effect.ignore(connection.close.transport),
  } satisfies Spare
})
