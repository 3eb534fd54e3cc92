import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Config from "@torpor/core/config/Config"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import * as Client from "@torpor/core/client/Client"
import { invalid, type TorporError } from "@torpor/core/model/TorporError"
import * as Output from "./terminal/Output.ts"

/** What a command does with its parsed arguments. */
export type Handler<Input> = (input: Input) => Effect.Effect<void, Output.Failure, Scope.Scope>

export const OFF_NOTICE = "Unloading is off. `torpor config set mode enforce` turns it on."

export interface Connection {
  readonly client: Client.Client["Service"]
  readonly idleUnload: Config.IdleUnload
}

/** Reads the config file and warns of its problem. With `strict`, a fatal one fails. */
export const readConfig: (strict: boolean) => Effect.Effect<ConfigFile.Reading, TorporError> = Effect.fnUntraced(
  function* (strict) {
    const reading = yield* ConfigFile.read(Home.fromEnv().configFile)
    if (reading.problem?.fatal && strict) return yield* invalid(reading.problem.message)
    if (reading.problem) yield* Output.complain(`warning: ${reading.problem.message}`)
    return reading
  },
)

/** How a command reaches the threads. A daemon that it needs is this same program. */
export const connect: (options?: { strict: boolean }) => Effect.Effect<Connection, TorporError, Scope.Scope> =
  Effect.fnUntraced(function* (options) {
    const { idleUnload } = (yield* readConfig(options?.strict ?? false)).values.executionConnections
    const client = yield* Client.make({
      command: [process.execPath, resolve(process.argv[1] ?? "")],
      onDaemonStart: idleUnload.mode === "off" ? Output.remark(OFF_NOTICE) : Effect.void,
    })
    return { client, idleUnload }
  })
