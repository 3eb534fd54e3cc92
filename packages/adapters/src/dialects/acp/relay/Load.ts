/** Answers an editor's load or resume of a session that has a thread. */
import { realpathSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import * as Checkpoint from "../Checkpoint.ts"
import * as Controls from "../Controls.ts"
import * as History from "../History.ts"
import { fields, text } from "../Wire.ts"
import { command } from "@torpor/core/model/Blocker"
import { explain } from "@torpor/core/thread/Verify"
import { settingNames, settingsOf, type Thread } from "@torpor/core/model/Thread"
import * as TorporError from "@torpor/core/model/TorporError"
import type { Attempt } from "@torpor/core/model/TorporError"
import type { Context } from "./Context.ts"
import * as Message from "@torpor/core/relay/Message"
import * as Mirror from "./Mirror.ts"
import { announce, setupOf } from "./EditorSession.ts"
import { relayed } from "./Connection.ts"
import { attach, detach, settled, unloadIfBehind, wake } from "./Threads.ts"

/** The session's controls, if the store can stand in for the agent. */
const mirrored = Effect.fnUntraced(function* ({ agent, env }: Context, thread: Thread) {
  const known = Checkpoint.from(thread.checkpoint)
  if (thread.state !== "unloaded" || known?.dialect !== agent.greeting.dialect) return undefined
  const place = { env, cwd: thread.cwd, sessionId: thread.nativeSessionId ?? "" }
  const isUnchanged = Effect.orElseSucceed(History.isUnchanged(agent.profile.historyFiles, place, known), () => false)
  const isWhole = !thread.prompted || (known.isMirror && (yield* isUnchanged))
  return isWhole ? Controls.showing(known.controls, settingsOf(thread)) : undefined
})

const resolved = Option.liftThrowable((folder: string) => realpathSync(folder))

/** The agent would work in the one folder, and the thread be verified against the other. */
const refuseOtherFolder = ({ name, cwd }: Thread, asked = cwd): Attempt<void> =>
  asked === cwd || Option.contains(resolved(asked), cwd)
    ? Effect.void
    : TorporError.invalid(
        `Thread "${name}" works in ${cwd}. To go on in ${asked}, run ${command("rm", name)} and open it again: the agent keeps the conversation.`,
      )

/** From the store if that shows all of it, or else through the agent. */
export const load: (context: Context, known: Thread, request: Message.Message) => Attempt<void, Scope.Scope> =
  Effect.fnUntraced(function* (context, known, request) {
    const { host, editor, editorSessions } = context
    const { params, sessionId } = request
    yield* refuseOtherFolder(known, text(params.cwd))
    const editorSession = editorSessions.get(known.id) ?? (yield* attach(context, known.id, request))
    const wasClosed = editorSession.whenUnloaded !== undefined
    Object.assign(editorSession, { editorId: sessionId, setup: setupOf(request), whenUnloaded: undefined })

    yield* unloadIfBehind(context, editorSession)
    const thread = yield* settled(context, known)
    const controls = Mirror.canAnswer(request) ? yield* mirrored(context, thread) : undefined
    if (controls !== undefined && Controls.canRecord(controls, params)) {
      editorSession.nativeId = thread.nativeSessionId ?? undefined
      editorSession.controls = Controls.opening(controls, params)
      const [before, now] = [Controls.settings(controls), Controls.settings(editorSession.controls)]
      const changed = settingNames.filter((name) => now[name] !== before[name])
      if (changed.length > 0) yield* host.set({ thread: thread.id, settings: Struct.pick(now, changed) })
      return yield* Mirror.answer(context, thread, request, editorSession.controls)
    }

    editorSession.controls = {}
    const { run, session } = yield* Effect.onError(wake(context, editorSession, request), () =>
      editorSession.loaded === undefined ? detach(context, editorSession) : Effect.void,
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
