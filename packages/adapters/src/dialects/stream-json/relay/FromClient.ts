/** What each frame of the client's needs: an answer from memory, to be passed on, or a wake first. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Rec from "effect/Record"
import type * as Scope from "effect/Scope"
import type { Attempt } from "@torpor/core/model/TorporError"
import type { Message } from "@torpor/core/relay/Message"
import { type Fields, fields } from "@torpor/core/wire/Fields"
import * as Settings from "../Settings.ts"
import type { Loaded } from "./Connection.ts"
import type { Context } from "./Context.ts"
import * as Frames from "./Frames.ts"
import * as Requests from "./Requests.ts"
import * as Rules from "./Rules.ts"

export interface Thread {
  readonly loaded: () => Loaded | undefined
  /** Makes the thread this host's own until the Scope closes. */
  readonly take: Attempt<void, Scope.Scope>
  /** Loads it if need be, and keeps it so until the Scope closes. */
  readonly wake: (cause: Message) => Attempt<Loaded, Scope.Scope>
}

/** An answer to the agent waits for nothing: the agent may need it in order to finish waking. */
export const onResponse = ({ carried }: Context, loaded: Loaded, frame: Fields, line: string): void => {
  const updates = Rules.updatesIn(frame)
  if (Rules.changeCommandLine(updates, carried.rules))
    loaded.stay("a change to the rules or folders of its command line")
  const rules = Rules.after(carried.rules, updates)
  if (rules.length < carried.rules.length) {
    carried.rules = rules
    const settings = Rules.addTo({ permissions: carried.flagSettings.permissions ?? {} }, rules)
    loaded.control.call("apply_flag_settings", () => {}, { settings })
  }
  loaded.agent.writeLine(line)
  loaded.inbox.waiting.withdraw(String(fields(frame.response).request_id))
}

const sendMessage = Effect.fnUntraced(function* ({ session }: Context, thread: Thread, message: Message) {
  const isInTurn = () => thread.loaded()?.isInClientsTurn() === true
  if (isInTurn()) {
    const loaded = yield* thread.wake(message)
    if (isInTurn()) return loaded.interject(message)
  }
  yield* thread.take
  yield* session.send(message, Frames.contentIn(message))
})

/** No frame tells of a change of the model or the effort, so they are read back for the thread's record. */
const followSettings = ({ control, inbox }: Loaded, model: unknown) =>
  Effect.map(control.request("get_settings"), (answer) => inbox.follow(Settings.applied(answer, model)))

/** Notes what a request that the agent has granted leaves in the process. */
const remember = Effect.fnUntraced(function* ({ handshake, carried }: Context, loaded: Loaded, request: Message) {
  const { method, params } = request
  const subject = Requests.subjectOf(request)
  // A subject keeps its first place, so a wake adds a server before it turns that one off.
  if (subject !== undefined) handshake.remember(subject, request)
  else if (!Requests.leavesNothing(request)) loaded.stay(`what the client's ${method} did`)

  if (method === "set_model") yield* followSettings(loaded, params.model)
  if (method !== "apply_flag_settings") return
  const settings = fields(params.settings)
  carried.flagSettings = { ...carried.flagSettings, ...settings }
  yield* followSettings(loaded, "model" in settings ? settings.model : loaded.inbox.state.accepted.model)
})

const sendRequest = Effect.fnUntraced(function* (
  context: Context,
  loaded: Loaded,
  request: Message,
  onSent: () => void,
) {
  const { method, params } = request
  const settings = fields(params.settings)
  const sent =
    method === "apply_flag_settings" && "permissions" in settings
      ? Frames.withRequest(request, { ...params, settings: Rules.addTo(settings, context.carried.rules) })
      : request
  if (method === "mcp_call" || method === "mcp_read_resource") loaded.emit({ _tag: "UsedServer", name: null })
  if ((yield* loaded.ask(sent, onSent)) === undefined) return
  yield* Effect.catch(remember(context, loaded, request), () =>
    Effect.sync(() => loaded.stay(`the client's ${method}`)),
  )
})

/** A read neither wakes the thread nor counts as activity, unless there is no answer from before the unload. */
const read = Effect.fnUntraced(function* (
  { client, carried }: Context,
  thread: Thread,
  request: Message,
  onSent: () => void,
) {
  const key = JSON.stringify(request.params)
  const loaded = thread.loaded()
  const isServing = loaded !== undefined && !loaded.isLeaving()
  const answer = carried.reads[key] ?? null
  if (!isServing && answer !== null) return client.write(Frames.success(request, answer))
  carried.reads = { ...carried.reads, [key]: answer }
  yield* (isServing ? loaded : yield* thread.wake(request)).ask(request, onSent)
})

/** `letNextBegin` is called once the frame is on its way, since the answer to a request may take long. */
export const handle: (
  context: Context,
  thread: Thread,
  message: Message,
  letNextBegin: () => void,
) => Attempt<void, Scope.Scope> = Effect.fnUntraced(function* (context, thread, message, letNextBegin) {
  const { client, carried } = context
  const { method, frame, line } = message
  const isUnloaded = thread.loaded()?.isLeaving() ?? true
  if (method === "user") return yield* sendMessage(context, thread, message)
  if (Requests.isRead(message)) return yield* read(context, thread, message, letNextBegin)
  if (method === "interrupt" && isUnloaded && !thread.loaded()?.inbox.turns.isRunning()) {
    const answer = { still_queued: [], ...(message.params.cancel_queued === true && { cancelled: [] }) }
    return client.write(Frames.success(message, answer))
  }
  if (method === "control_cancel_request") thread.loaded()?.forget(frame.request_id)
  if (method === "update_environment_variables")
    carried.variables = { ...carried.variables, ...Rec.filter(fields(frame.variables), Predicate.isString) }
  if (method === "keep_alive" || method === "control_cancel_request") return void thread.loaded()?.agent.writeLine(line)

  const loaded = yield* thread.wake(message)
  if (message.id !== undefined) return yield* sendRequest(context, loaded, message, letNextBegin)
  if (method !== "update_environment_variables") loaded.stay(`what the client's ${method} did`)
  loaded.agent.writeLine(line)
})
