/** The commands that feed a conversation: messages, answers and settings. */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { checkSize, type Params, type Result } from "../protocol/Protocol.ts"
import type { Actor } from "../thread/Actor.ts"
import { configure } from "../thread/Configure.ts"
import * as Event from "../model/Event.ts"
import { admit, explained } from "../thread/Load.ts"
import { isSettled, type State } from "../thread/Machine.ts"
import * as Signals from "../thread/internal/Signals.ts"
import type { Env, Settings } from "../model/Thread.ts"
import * as Verify from "../thread/Verify.ts"
import * as TorporError from "../model/TorporError.ts"
import { messageOf } from "./Lookup.ts"
import { checkAfterCrash, refuseIfQuarantined, refuseUnlessOpen } from "./Quarantine.ts"

type Attempt<A> = Effect.Effect<A, TorporError.TorporError>

const change = Effect.fnUntraced(function* (actor: Actor, settings: Settings, isNow: (state: State) => boolean) {
  const switching = yield* actor.call(
    Effect.gen(function* () {
      const { link, state, thread } = actor
      const changes = Verify.changesOf(thread, settings)
      if (Object.keys(changes).length === 0 || !isNow(state)) return undefined
      if (link === undefined || state.phase !== "loaded")
        return yield* Effect.as(actor.save(Verify.request(thread, changes)), undefined)
      yield* actor.step({ _tag: "Switch" })
      return configure(actor, link, changes)
    }),
    isSettled,
  )
  if (switching !== undefined)
    yield* Effect.ensuring(
      switching,
      Effect.sync(() => actor.tell({ _tag: "Switched" })),
    )
})

export const set = (actor: Actor, settings: Settings): Attempt<void> => change(actor, settings, () => true)

/** A message's settings must not reach the messages before it. Behind any, they wait until it is submitted. */
const isFirstInLine = ({ turn, queue }: State): boolean => turn === null && queue.length === 0

const validate = (content: ReadonlyArray<Event.Content>): Attempt<void> => {
  const isBlank = ({ type, text }: Event.Content) => type === "text" && (typeof text !== "string" || text.trim() === "")
  return content.every(isBlank) ? TorporError.invalid("The message is empty.") : checkSize(content)
}

/** The turn that this message already has, unless it may be sent again. */
const repeatOf = Effect.fnUntraced(function* (actor: Actor, message: Event.Message) {
  const { store } = actor.runtime
  const { id, name } = actor.thread
  yield* actor.save()
  const turn = yield* store.turn(id, message.turn)
  if (turn === undefined) return undefined
  if (!Equal.equals((yield* messageOf(store, id, turn)).content, message.content)) {
    return yield* TorporError.invalid(`Thread "${name}" has another message with the id "${turn.id}". Use a new id.`)
  }
  return turn.resendable ? undefined : { state: turn.state, after: turn.seq - 1, seq: actor.journal.seq }
})

export const send: (actor: Actor, params: Params<"send">) => Attempt<Result<"send">> = Effect.fn("Host.send")(
  function* (actor, { env, settings = {}, messageId, approve = "ask", ...params }) {
    const content = typeof params.content === "string" ? Event.text(params.content) : params.content
    const hasSettings = Object.keys(settings).length > 0
    const message: Event.Message = {
      type: "message",
      turn: messageId ?? randomUUID(),
      content,
      approve,
      ...(hasSettings && { settings }),
    }
    const ids = { thread: actor.thread.id, messageId: message.turn }
    const repeat = messageId === undefined ? Effect.undefined : repeatOf(actor, message)
    yield* validate(content)

    yield* checkAfterCrash(actor)
    // A repeat changes no settings, and gets its answer even in quarantine. Otherwise the one look below will do.
    const mattersEarly = hasSettings || actor.thread.quarantine !== null
    const known = mattersEarly ? yield* actor.call(repeat) : undefined
    if (known !== undefined && known.state !== "queued") return { ...ids, ...known }
    yield* refuseIfQuarantined(actor)
    const identity = yield* admit(actor, env)
    if (known === undefined && hasSettings) yield* change(actor, settings, isFirstInLine)

    return yield* actor.call(
      Effect.gen(function* () {
        const known = yield* repeat
        if (known !== undefined && known.state !== "queued") return { ...ids, ...known }
        yield* refuseUnlessOpen(actor)
        actor.env = env
        if (known !== undefined) {
          actor.senders.set(message.turn, env)
          return yield* Effect.as(actor.step({ _tag: "Wake" }), { ...ids, ...known })
        }

        // Never lost: the message is on disk before it is acknowledged, and before anything acts on it.
        const seq = actor.journal.seq + 1
        actor.touch()
        yield* actor.save({ identity }, message)
        actor.senders.set(message.turn, env)
        actor.messages.set(message.turn, message)
        yield* actor.step({ _tag: "Message", id: message.turn })
        return { ...ids, state: "queued" as const, after: seq - 1, seq }
      }),
    )
  },
)

/** Loads a thread for a user's request that is no message, and returns once it is loaded. */
export const wake: (actor: Actor, cause: string, env: Env | undefined) => Attempt<void> = Effect.fnUntraced(
  function* (actor, cause, env) {
    yield* checkAfterCrash(actor)
    yield* admit(actor, env)
    const load = Effect.gen(function* () {
      yield* refuseUnlessOpen(actor)
      actor.touch()
      if (actor.state.phase !== "unloaded") return
      actor.env = env
      if (actor.thread.generation > 0) actor.journal.append({ type: "note", text: `Woken by ${cause}.` })
      yield* actor.step({ _tag: "Wake" })
    })
    yield* actor.call(load, isSettled)
    yield* actor.until(isSettled)
    if (actor.state.phase === "loaded") return
    yield* refuseIfQuarantined(actor)
    return yield* TorporError.make(actor.lastRefusal ?? Verify.refusal(actor.thread, "agent", "the agent went away"))
  },
)

export const cancel = (actor: Actor, messageId?: string): Attempt<ReadonlyArray<string>> =>
  actor.call(
    Effect.gen(function* () {
      const { turn, queue } = actor.state
      const ids = [...(turn === null ? [] : [turn.id]), ...queue].filter((id) => id === (messageId ?? id))
      yield* actor.step({ _tag: "Cancel", ids })
      return ids
    }),
  )

export const answer = (actor: Actor, { requestId, answer }: Params<"answer">): Attempt<string> =>
  actor.call(
    Effect.gen(function* () {
      const { name } = actor.thread
      const request = [...actor.requests.values()].find(
        ({ request }) => request.id === (requestId ?? request.id),
      )?.request
      if (request === undefined) {
        const which = requestId === undefined ? "" : ` with the id "${requestId}"`
        return yield* TorporError.invalid(`No approval or question${which} is waiting in thread "${name}".`)
      }
      const wanted = request.questions?.length ?? 0
      if (answer.decision !== "deny" && (answer.answers?.length ?? 0) !== wanted) {
        return yield* TorporError.invalid(`"${request.title}" in thread "${name}" takes ${wanted} answer(s).`)
      }
      yield* explained(actor, Signals.answer(actor, request.id, answer))
      return request.id
    }),
  )
