/** Answers an editor's load or resume of a session that has a thread. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import * as Checkpoint from "../Checkpoint.ts"
import * as Controls from "../Controls.ts"
import * as History from "../History.ts"
import { fields, text } from "../Wire.ts"
import * as Folders from "@torpor/core/config/Folders"
import { explain } from "@torpor/core/thread/Verify"
import { settingNames, settingsOf, type Thread } from "@torpor/core/model/Thread"
import type { Attempt } from "@torpor/core/model/TorporError"
import type { Context } from "./Context.ts"
import * as Message from "@torpor/core/relay/Message"
import * as Mirror from "./Mirror.ts"
import { announce, setupOf } from "./EditorSession.ts"
import { relayed } from "./Connection.ts"
import * as Threads from "./Threads.ts"

/** The session's controls, if the store can stand in for the agent. It can while another host has the thread loaded. */
const mirrored = Effect.fnUntraced(function* ({ agent, env }: Context, thread: Thread) {
  const known = Checkpoint.from(thread.checkpoint)
  if (thread.state === "quarantined" || known?.dialect !== agent.greeting.dialect) return undefined
  const place = { env, cwd: thread.cwd, sessionId: thread.nativeSessionId ?? "" }
  const isUnchanged = Effect.orElseSucceed(History.isUnchanged(agent.profile.historyFiles, place, known), () => false)
  // A loaded agent's file is ahead of the checkpoint, and its host is recording what it adds.
  const isWhole = !thread.prompted || (known.isMirror && (thread.state !== "unloaded" || (yield* isUnchanged)))
  return isWhole ? Controls.showing(known.controls, settingsOf(thread)) : undefined
})

/** Waits out a wake or a close in this host, or the check of what a dead host has left. Another host is not disturbed. */
const settle = ({ host }: Context, { id }: Thread) =>
  Effect.catchIf(
    Effect.scoped(host.attach(id)),
    ({ reason }) => reason._tag === "Elsewhere",
    () => Effect.void,
  )

/** From the store if that shows all of it, or else through the agent. */
export const load: (context: Context, known: Thread, request: Message.Message) => Attempt<void, Scope.Scope> =
  Effect.fnUntraced(function* (context, known, request) {
    const { host, store, editor, editorSessions } = context
    const { params, sessionId } = request
    const wasOpen = editorSessions.has(known.id)
    const editorSession = editorSessions.get(known.id) ?? Threads.add(context, known.id, request)
    const wasClosed = editorSession.whenUnloaded !== undefined
    const before = editorSession.setup
    Object.assign(editorSession, { editorId: sessionId, setup: setupOf(request), whenUnloaded: undefined })
    yield* Threads.unloadIfBehind(context, editorSession)
    yield* settle(context, known)
    const [thread = known] = yield* store.find(known.id)

    // Only the agent can say whether it finds the conversation from another folder.
    const moves = !Folders.isSame(text(params.cwd) ?? thread.cwd, thread.cwd)
    const mayMirror = !moves && editorSession.loaded === undefined && Mirror.canAnswer(request)
    const controls = mayMirror ? yield* mirrored(context, thread) : undefined
    if (controls !== undefined && Controls.canRecord(controls, params)) {
      editorSession.controls = Controls.opening(controls, params)
      const [stored, now] = [Controls.settings(controls), Controls.settings(editorSession.controls)]
      const changed = settingNames.filter((name) => now[name] !== stored[name])
      // An unused thread is taken too, so that this window can store it again if it is removed.
      if (changed.length > 0 || (!thread.prompted && thread.state === "unloaded")) yield* editorSession.take
      if (changed.length > 0) yield* host.set({ thread: thread.id, settings: Struct.pick(now, changed) })
      return yield* Mirror.answer(context, thread, request, editorSession.controls)
    }

    const undo = Effect.gen(function* () {
      editorSession.setup = before
      if (editorSession.loaded !== undefined) return
      const { id, cwd, ofFolder } = thread
      if (moves) yield* Effect.ignore(host.move({ thread: id, cwd, ofFolder }), { log: "Debug" })
      if (!wasOpen) yield* Threads.forget(context, editorSession)
    })
    // A thread that began in a terminal is an editor's from now on, which makes this editor's SIGKILL an ordinary quit.
    const alias =
      thread.editorId === null && sessionId ? host.alias({ thread: thread.id, editorId: sessionId }) : Effect.void
    const { run, session } = yield* Threads.take(context, editorSession).pipe(
      Effect.andThen(alias),
      Effect.tap(() => Effect.sync(() => (editorSession.controls = {}))),
      Effect.andThen(Threads.wake(context, editorSession, request)),
      Effect.onError(() => undo),
    )
    // A session with no history is not one that an agent can load. If the agent has closed it, it says so itself.
    if (!wasClosed && !thread.prompted && params.configOptions === undefined && !session.isRunning()) {
      return yield* Mirror.answer(context, thread, request, session.controls())
    }
    let shown: Controls.Controls = {}
    const reload = relayed(run, Message.about(request, session.id()), (result) => (shown = fields(result)))
    yield* Effect.mapError(session.reload(reload), (error) => explain(thread, error))
    announce(editor, editorSession, shown, session.controls())
  })
