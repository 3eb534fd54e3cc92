/** Gives the client's threads their records: at a start, a fork or a resume, and until the client leaves them. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { Thread, ThreadId } from "@torpor/core/model/Thread"
import { type Attempt, gone } from "@torpor/core/model/TorporError"
import type { Message } from "@torpor/core/relay/Message"
import * as Session from "@torpor/core/relay/Session"
import * as Unused from "@torpor/core/relay/Unused"
import { text } from "@torpor/core/wire/Fields"
import type { Context, Loaded, OpenThread } from "./Context.ts"

/** The threads are those of the agent that `torpor send` drives. */
export const AGENT = "codex"

/** How long Codex keeps a thread that its client has left. */
const GRACE_MS = 60_000

export const recorded = ({ host, store }: Context, sessionId: string): Attempt<Thread | undefined> =>
  Session.threadOf(host, store, { agent: AGENT, sessionId })

/** Makes the thread this host's own until the Scope closes. Its record follows the folder that the client has it in. */
export const take = ({ host }: Context, { take, thread, settings, loaded }: OpenThread): Attempt<void, Scope.Scope> =>
  Effect.andThen(take, host.move({ thread, agent: AGENT, cwd: loaded === undefined ? text(settings.cwd) : undefined }))

/** Loads the thread if need be, and keeps it so until the Scope closes. */
export const wake: (context: Context, thread: OpenThread, request: Message) => Attempt<Loaded, Scope.Scope> =
  Effect.fnUntraced(function* (context, thread, { method }) {
    yield* take(context, thread)
    const before = thread.loaded
    yield* context.host.wake({ thread: thread.thread, cause: `the client's ${method}` })
    if (thread.loaded === undefined) return yield* gone("Codex went away.")
    if (thread.loaded !== before) thread.loaded.recordSettings()
    return thread.loaded
  })

/** Removes the record too, if the thread never had a message. */
export const forget: (context: Context, thread: OpenThread) => Effect.Effect<void> = Effect.fnUntraced(
  function* ({ host, store, threads }: Context, { thread }: OpenThread) {
    threads.delete(thread)
    const [record] = yield* store.find(thread)
    if (record !== undefined && (yield* Unused.isUnused(store, record))) yield* host.remove({ thread })
  },
  Effect.ignore({ log: "Debug" }),
)

/** Loads a thread by the client's own request. `cwd` is the folder that it will have. */
export const open: (context: Context, id: ThreadId, request: Message, cwd: string) => Attempt<void, Scope.Scope> =
  Effect.fnUntraced(function* (context, id, opening, cwd) {
    const thread: OpenThread = {
      ...Session.make(context.host, context.store, { thread: id }),
      threadId: opening.method === "thread/resume" ? opening.sessionId : undefined,
      opening,
      isPending: true,
      settings: { cwd },
      recorded: {},
      isSubscribed: true,
      approved: new Set(),
      losses: new Set(opening.params.experimentalRawEvents === true ? ["that the client wants raw events"] : []),
    }
    context.threads.set(id, thread)
    yield* Effect.tapError(Effect.scoped(wake(context, thread, opening)), () => forget(context, thread))
    // That marks it as a client's thread. Such a one is not shown as quarantined when its client kills the host to quit.
    yield* Effect.ignore(context.host.alias({ thread: id, editorId: thread.threadId ?? id }), { log: "Debug" })
  })

/** The same for a thread that Torpor has not seen. Where it can make no record, as for a missing folder, Codex is left to answer. */
export const begin = (context: Context, request: Message, cwd: string): Attempt<void, Scope.Scope> =>
  Effect.matchEffect(context.host.start({ agent: AGENT, cwd, another: true }), {
    onSuccess: ({ id }) => open(context, id, request, cwd),
    onFailure: ({ message }) =>
      Effect.andThen(
        Effect.logWarning(`A thread stays loaded: ${message}`),
        Effect.sync(() => context.run.forward(request)),
      ),
  })

/** Unloads the thread unless something blocks that, and gives whether it is unloaded. */
export const tryUnload = ({ host }: Context, thread: OpenThread): Effect.Effect<boolean> =>
  Effect.suspend(() =>
    thread.loaded ? Effect.isSuccess(host.unload({ thread: thread.thread })) : Effect.succeed(true),
  )

/** Closes a thread that the client has ended, and with it any work, as Codex would. */
export const closeNow: (context: Context, thread: OpenThread) => Attempt<void> = Effect.fnUntraced(
  function* (context, thread) {
    thread.isSubscribed = false
    if (!(yield* tryUnload(context, thread))) yield* context.host.unload({ thread: thread.thread, force: true })
    yield* forget(context, thread)
  },
)

/** Closes a thread that the client has left, as Codex would. Unlike Codex, it waits until no work would end with it. */
export const closeWhenSafe = (context: Context, thread: OpenThread): Effect.Effect<void> => {
  const isLeft = () => !thread.isSubscribed && context.threads.get(thread.thread) === thread
  const close = Effect.gen(function* () {
    if (!isLeft() || !(yield* tryUnload(context, thread)) || !isLeft()) return
    const { threadId } = thread
    context.client.notify("thread/status/changed", { threadId, status: { type: "notLoaded" } })
    context.client.notify("thread/closed", { threadId })
    yield* forget(context, thread)
  })
  const attempts = Effect.asVoid(Effect.repeat(close, { while: isLeft, schedule: Schedule.spaced(GRACE_MS) }))
  return thread.loaded === undefined ? attempts : Effect.delay(attempts, GRACE_MS)
}
