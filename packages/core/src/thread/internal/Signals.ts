/** What a thread does with each signal of its agent. All of it runs on the actor's fiber. */
import { randomUUID } from "node:crypto"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { AdapterError, Signal } from "../../adapter/Adapter.ts"
import type { Actor, Link } from "../Actor.ts"
import type { Answer, Request, Update } from "../../model/Event.ts"
import * as Reminder from "../Reminder.ts"
import * as Verify from "../Verify.ts"

const turnOf = (actor: Actor): string | null => actor.state.turn?.id ?? null

export const endsTool = ({ status }: Update): boolean => status === "completed" || status === "failed"

export const record = (actor: Actor, update: Update): void => {
  actor.journal.append({ type: "update", turn: turnOf(actor), update })
}

/** Takes a request off the waiting list: it was answered or, with `null`, withdrawn. */
export const resolve = (actor: Actor, request: string, answer: Answer | null): void => {
  if (actor.requests.delete(request)) actor.journal.append({ type: "answer", turn: turnOf(actor), request, answer })
}

/** Fails, and leaves the request waiting, if the agent offers no such answer. */
export const answer = (actor: Actor, request: string, answer: Answer): Effect.Effect<void, AdapterError> =>
  (actor.link?.connection.answer(request, answer) ?? Effect.void).pipe(
    // Any other failure means that the agent has gone, which the thread learns by itself.
    Effect.catchIf(
      ({ kind }) => kind !== "invalid",
      () => Effect.void,
    ),
    Effect.map(() => resolve(actor, request, answer)),
  )

const ask = (actor: Actor, request: Request, turn: string | null): Effect.Effect<void> => {
  actor.requests.set(request.id, { request, since: actor.runtime.now() })
  actor.journal.append({ type: "request", turn, request })
  const approve = turn === null ? "ask" : actor.messages.get(turn)?.approve
  const deny = Effect.ignore(answer(actor, request.id, { decision: "deny" }), { log: "Warn" })
  if (approve === "none") return deny
  if (approve !== "all" || request.kind !== "approval") return Effect.void
  return Effect.catch(answer(actor, request.id, { decision: "allow" }), ({ message }) => {
    actor.journal.append({ type: "note", text: `"${request.title}" is denied: ${message}.` })
    return deny
  })
}

/** Tells the connection's tree that a turn begins. */
export const beginWork = (link: Link): Effect.Effect<void> => {
  if (link.isWorking) return Effect.void
  link.isWorking = true
  return link.tree.beginWork
}

/** With an agent that does not report the use of its servers, every moment since the first turn counts as one. */
const endWork = (link: Link): Effect.Effect<void> => {
  if (!link.isWorking || !link.connection.processes?.reportsServerUse) return Effect.void
  link.isWorking = false
  return link.tree.endWork
}

const endTurn = Effect.fnUntraced(function* (actor: Actor, signal: Extract<Signal, { _tag: "TurnEnded" }>) {
  const { link } = actor
  actor.turnsEnded++
  // An agent that got no answer goes on without its tool, and calls the turn complete.
  const isCutShort = link?.closing !== undefined && (link.hasLostRequest || actor.requests.size > 0)
  const outcome =
    isCutShort && signal.outcome.state === "completed" ? ({ state: "cancelled" } as const) : signal.outcome
  yield* actor.step({ ...signal, outcome })
  if (link !== undefined && actor.state.turn === null) yield* endWork(link)
})

export const handle = (actor: Actor, signal: Signal): Effect.Effect<void> => {
  const { journal, link, thread } = actor
  switch (signal._tag) {
    case "Update":
      record(actor, signal.update)
      journal.update({ reliance: Reminder.afterTool(thread) })
      return link?.afterTool ?? Effect.void
    case "TurnStarted":
      // It may come before any message, and what it starts is no helper either.
      return Effect.andThen(link ? beginWork(link) : Effect.void, actor.step({ _tag: "TurnStarted", id: randomUUID() }))
    case "TurnEnded":
      return endTurn(actor, signal)
    case "Requested":
      return ask(actor, signal.request, signal.isEarlier ? null : turnOf(actor))
    case "Withdrawn":
      if (link?.closing !== undefined) link.hasLostRequest = true
      return Effect.sync(() => resolve(actor, signal.requestId, null))
    case "WorkChanged":
      return Effect.sync(() => actor.touch())
    case "Allowed":
      return Effect.sync(() =>
        journal.update({ rules: Arr.unionWith(thread.rules, signal.rules, (a, b) => a.id === b.id) }),
      )
    case "UsedServer":
      link?.tree.markUse()
      if (signal.name !== null) journal.update({ reliance: Reminder.withServer(thread, signal.name) })
      return Effect.void
    case "SawFile":
      return Effect.sync(() => journal.update({ reliance: Reminder.withFile(thread, signal.path) }))
    case "Relies":
      return Effect.sync(() => journal.update({ reliance: Reminder.withState(thread, signal.subject, signal.ifLost) }))
    case "Replayed":
      return Effect.sync(() => journal.setReplay(signal.updates))
    case "Note":
      return Effect.sync(() => journal.append({ type: "note", text: signal.text }))
    case "Exited":
      if (link !== undefined) link.exited = signal.detail
      return actor.step(signal)
    case "Changed": {
      // Until the resume is verified, what the agent says proves nothing, and must not rewrite the record.
      if (actor.state.phase === "loading" || actor.state.refusal !== null) return Effect.void
      const { nativeSessionId = thread.nativeSessionId, checkpoint = thread.checkpoint } = signal
      const { prompted = thread.prompted, accepted = {} } = signal
      // A new conversation, as after `/clear`, relies on nothing.
      const reliance = prompted && nativeSessionId === thread.nativeSessionId ? thread.reliance : Reminder.nothing
      return Effect.sync(() =>
        journal.update({ nativeSessionId, checkpoint, prompted, reliance, ...Verify.adopt(thread, accepted) }),
      )
    }
  }
}
