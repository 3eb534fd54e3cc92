/** Gives the client's session its thread, and loads that for the client's own start. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Host } from "@torpor/core/host/Host"
import type { ThreadId } from "@torpor/core/model/Thread"
import { type Attempt, gone, type TorporError } from "@torpor/core/model/TorporError"
import { threadOf } from "@torpor/core/relay/Session"
import * as Takeover from "@torpor/core/relay/Takeover"
import type { Store } from "@torpor/core/store/Store"
import type { Loaded } from "./Connection.ts"
import type { Context } from "./Context.ts"
import type { Thread } from "./FromClient.ts"
import type { Target } from "./Start.ts"

export const AGENT = "claude-code"

/** A session that is resumed keeps the thread that it has, wherever that began. */
export const threadFor: (
  host: Host["Service"],
  store: Store["Service"],
  target: Target,
  cwd: string,
) => Attempt<ThreadId> = Effect.fnUntraced(function* (host, store, { sessionId, isNew }, cwd) {
  const found = yield* threadOf(host, store, { agent: AGENT, sessionId })
  // After a `/clear`, an editor still knows the thread by the id of a session that it no longer holds.
  const known = found?.nativeSessionId === sessionId ? found : undefined
  // A client may use an id again, once the transcript under it is gone.
  if (known !== undefined && isNew)
    yield* Effect.scoped(
      Effect.andThen(Takeover.take(host, known.id), host.recover({ thread: known.id, fresh: true, accept: true })),
    )
  if (known !== undefined) return known.id
  return (yield* host.start({ agent: AGENT, cwd, another: true, ...(!isNew && { nativeSessionId: sessionId }) })).id
})

export const make = (host: Host["Service"], { session, start, carried }: Context, loaded: Thread["loaded"]): Thread => {
  const { thread } = session
  /** Whoever has had the thread meanwhile, it wakes in this client's folder and mode. */
  const take = Effect.gen(function* () {
    yield* session.take
    yield* host.move({ thread, cwd: start.cwd, agent: AGENT })
    if (loaded() === undefined && carried.mode) yield* host.set({ thread, settings: { permissionMode: carried.mode } })
  })
  return {
    loaded,
    take,
    wake: Effect.fnUntraced(function* ({ method }) {
      yield* take
      yield* host.wake({ thread, cause: `the client's ${method}` })
      return loaded() ?? (yield* gone("The agent went away. Try again."))
    }),
  }
}

const isOtherEnvironment = ({ reason }: TorporError) => reason._tag === "Refused" && reason.mismatch === "environment"

/** A client that resumes a session chooses its endpoint, its account and its settings anew, as it does with the plain agent. */
export const begin: (
  host: Host["Service"],
  store: Store["Service"],
  context: Context,
  wake: Attempt<Loaded, Scope.Scope>,
) => Attempt<void, Scope.Scope> = Effect.fnUntraced(function* (host, store, { session: { thread }, carried }, wake) {
  const { emit, inbox } = yield* Effect.catchIf(wake, isOtherEnvironment, () =>
    Effect.andThen(host.recover({ thread, accept: true }), wake),
  )
  // With an id of a client's, the thread is swept if it is never used, and its client's SIGKILL is an ordinary quit. The
  // session's own id would not do: after a `/clear`, that must be free for another thread.
  const [record] = yield* store.find(thread)
  if (record?.editorId === null) yield* host.alias({ thread, editorId: thread })
  const { accepted } = inbox.state
  emit({ _tag: "Changed", accepted })
  carried.mayBypass = accepted.permissionMode === "bypassPermissions"
  carried.hasStarted = true
})
