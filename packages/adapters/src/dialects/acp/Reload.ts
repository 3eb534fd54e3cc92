/** Lets an editor load a session that is open already. The load resets the session's settings, so they are put back. */
import * as Effect from "effect/Effect"
import { AdapterError } from "@torpor/core/adapter/Adapter"
import type * as Opening from "./Opening.ts"
import type { Context } from "./Profile.ts"
import * as Settings from "./Settings.ts"

export interface Reload {
  readonly run: (request: Opening.Relayed) => Effect.Effect<void, AdapterError>
  /** Why the session must take no message. */
  readonly refusal: () => AdapterError | undefined
}

export interface Options extends Pick<Context, "turns" | "settings" | "history"> {
  readonly establish: (request: Opening.Relayed) => Effect.Effect<void, AdapterError>
  readonly onOpened: Effect.Effect<void, AdapterError>
}

export const make = ({ turns, settings, history, establish, onOpened }: Options): Reload => {
  let refusal: AdapterError | undefined
  return {
    refusal: () => refusal,
    run: Effect.fnUntraced(function* (request) {
      const wanted = Settings.kept(settings.controls(), request.params)
      // What a running turn sends meanwhile cannot be told from the replay.
      if (turns.isRunning()) history.record({ isMirror: false })
      yield* establish(request)
      // The mode may be a wider one now. If it stays so, the session must not go on, and a wake verifies it.
      yield* Effect.tapError(settings.apply(wanted), (error) => {
        const message = `its settings could not be put back after a load (${error.message}); \`torpor unload\` mends that`
        return Effect.sync(() => (refusal = new AdapterError({ kind: "agent", message })))
      })
      yield* onOpened
    }),
  }
}
