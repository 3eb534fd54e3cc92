/** The commands that feed a conversation: messages, settings, and requests that need its agent. */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Event from "../model/Event.ts"
import type { Env, Settings } from "../model/Thread.ts"
import { type Attempt, invalid, make } from "../model/TorporError.ts"
import { checkSize, type Params, type Result } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import { configure } from "../thread/Calls.ts"
import { checkSenderIdentity } from "../thread/Load.ts"
import { unloadIfBehind } from "../thread/Prepare.ts"
import { isSettled } from "../thread/State.ts"
import * as Verify from "../thread/Verify.ts"
import { checkAfterCrash, refuseIfQuarantined } from "./Quarantine.ts"

/** A message's settings must not reach the messages before it. Behind any, they wait until it is handed over. */
export const set: (actor: Actor, settings: Settings, onlyIfFirstInLine?: boolean) => Attempt<void> = Effect.fnUntraced(
  function* (actor, settings, onlyIfFirstInLine = false) {
    yield* unloadIfBehind(actor)
    const switching = yield* actor.ask({ _tag: "Set", settings, onlyIfFirstInLine })
    if (switching === undefined) return
    const finish = Effect.sync(() => actor.tell({ _tag: "Switched" }))
    yield* Effect.ensuring(configure(actor, switching.link, switching.changes), finish)
  },
)

const validate = (content: ReadonlyArray<Event.Content>): Attempt<void> => {
  const isBlank = ({ type, text }: Event.Content) => type === "text" && (typeof text !== "string" || text.trim() === "")
  return content.every(isBlank) ? invalid("The message is empty.") : checkSize(content)
}

export const send: (actor: Actor, params: Params<"send">) => Attempt<Result<"send">> = Effect.fn("Host.send")(
  function* (actor, { env, settings = {}, messageId, approve = "ask", ...params }) {
    const content = typeof params.content === "string" ? Event.text(params.content) : params.content
    const hasSettings = Object.keys(settings).length > 0
    const turn = messageId ?? randomUUID()
    const message: Event.Message = { type: "message", turn, content, approve, ...(hasSettings && { settings }) }
    const ids = { thread: actor.snapshot().thread.id, messageId: turn }
    const mayRepeat = messageId !== undefined
    yield* validate(content)
    yield* checkAfterCrash(actor)

    // `Send` detects a repeated id itself. Look earlier only if a repeat would change settings, or be refused for quarantine.
    const mustCheckRepeatFirst = mayRepeat && (hasSettings || actor.snapshot().thread.quarantine !== null)
    const repeat = mustCheckRepeatFirst ? yield* actor.ask({ _tag: "FindRepeat", message }) : undefined
    if (repeat !== undefined && repeat.state !== "queued") return { ...ids, ...repeat }
    yield* refuseIfQuarantined(actor)
    const identity = yield* checkSenderIdentity(actor, env)
    if (repeat === undefined && hasSettings) yield* set(actor, settings, true)
    return { ...ids, ...(yield* actor.ask({ _tag: "Send", message, env, identity, mayRepeat })) }
  },
)

/** Loads a thread for a user's request that is no message, and returns once it is loaded. */
export const wake: (actor: Actor, cause: string, env: Env | undefined) => Attempt<void> = Effect.fnUntraced(
  function* (actor, cause, env) {
    yield* checkAfterCrash(actor)
    yield* checkSenderIdentity(actor, env)
    yield* actor.ask({ _tag: "Wake", env, cause })
    yield* actor.until(isSettled)
    const { phase, thread, lastRefusal } = actor.snapshot()
    if (phase._tag !== "Unloaded" && phase._tag !== "Quarantined") return
    yield* Verify.refuseIfQuarantined(thread)
    return yield* lastRefusal ? make(lastRefusal) : Verify.refuse(thread, "agent", "the agent went away")
  },
)
