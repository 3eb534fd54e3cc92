/** Codex, on its native app-server: one process for each loaded thread. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Adapter, AdapterError, Launch, Signal, Spare } from "@torpor/core/adapter/Adapter"
import type { Options } from "../../agents/Builtins.ts"
import { identify } from "../../agents/codex/Identity.ts"
import * as Startup from "../../agents/codex/Startup.ts"
import * as Stamp from "../../files/Stamp.ts"
import * as Connection from "./Connection.ts"
import * as History from "./History.ts"

/** An app-server that is started and greeted ahead of a wake. */
export const spare: (
  command: ReadonlyArray<string>,
  like: Omit<Launch, "emit">,
) => Effect.Effect<Spare | undefined, AdapterError, Scope.Scope> = Effect.fnUntraced(function* (command, like) {
  const isCurrent = yield* Stamp.watch(Startup.stamp(command, like))
  if (isCurrent === undefined) return undefined

  const early: Array<Signal> = []
  let emit: Launch["emit"] = (signal) => void early.push(signal)
  const connection = yield* Connection.make(command, { ...like, emit: (signal) => emit(signal) })
  // The exit is seen sooner in the process table than in the pipes.
  const isAlive = Effect.match(like.tree.census, {
    onSuccess: ({ agents }) => agents.length > 0 && !early.some(({ _tag }) => _tag === "Exited"),
    onFailure: () => false,
  })
  return {
    fits: () => Effect.flatMap(isCurrent, (current) => (current ? isAlive : Effect.succeed(false))),
    bind: (launch) =>
      Effect.sync(() => {
        emit = launch.emit
        for (const signal of early.splice(0)) emit(signal)
        return connection
      }),
    dismiss: Effect.ignore(connection.close.transport, { log: "Debug" }),
  } satisfies Spare
})

export const make = ({ name, command, proven }: Options): Adapter => ({
  name,
  proven,
  identify,
  checkHistory: History.check,
  accept: History.accept,
  launch: (launch) => Connection.make(command, launch),
  spare: (like) => spare(command, like),
})
