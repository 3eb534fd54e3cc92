/** What a thread does with each signal of its agent. All of it runs on the actor's fiber. */
import { randomUUID } from "node:crypto"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Signal } from "../adapter/Adapter.ts"
import type { Actor } from "./Actor.ts"
import type { Answer, Request, Update } from "./Event.ts"
import * as Verify from "./Verify.ts"

const turnOf = (actor: Actor): string | null => actor.state.turn?.id ?? null

export const endsTool = ({ status }: Update): boolean => status === "completed" || status === "failed"

export const record = (actor: Actor, update: Update): void => {
  actor.journal.append({ type: "update", turn: turnOf(actor), update })
}

/** Takes a request off the waiting list: it was answered or, with `null`, withdrawn. */
export const resolve = (actor: Actor, request: string, answer: Answer | null): void => {
  if (actor.requests.delete(request)) actor.journal.append({ type: "answer", turn: turnOf(actor), request, answer })
}

export const answer = (actor: Actor, request: string, answer: Answer): Effect.Effect<void> => {
  resolve(actor, request, answer)
  // It can fail only if the agent has gone, which the thread learns by itself.
  return actor.fork(Effect.ignore(actor.link?.connection.answer(request, answer) ?? Effect.void))
}

const ask = (actor: Actor, request: Request, turn: string | null): Effect.Effect<void> => {
  actor.requests.set(request.id, { request, since: actor.runtime.now() })
  actor.journal.append({ type: "request", turn, request })
  const approve = turn === null ? "ask" : actor.messages.get(turn)?.approve
  if (approve === "none") return answer(actor, request.id, { decision: "deny" })
  if (approve === "all" && request.kind === "approval") return answer(actor, request.id, { decision: "allow" })
  return Effect.void
}

export const handle = (actor: Actor, signal: Signal): Effect.Effect<void> => {
  const { journal, link, thread } = actor
  switch (signal._tag) {
    case "Update":
      record(actor, signal.update)
      return link?.afterTool ?? Effect.void
    case "TurnStarted":
      // It may come before any message, and what it starts is no helper either.
      return Effect.andThen(link?.tree.beginWork ?? Effect.void, actor.step({ _tag: "TurnStarted", id: randomUUID() }))
    case "TurnEnded":
      actor.turnsEnded++
      return actor.step(signal)
    case "Requested":
      return ask(actor, signal.request, signal.isEarlier ? null : turnOf(actor))
    case "Withdrawn":
      return Effect.sync(() => resolve(actor, signal.requestId, null))
    case "WorkChanged":
      return Effect.sync(() => actor.touch())
    case "Allowed":
      return Effect.sync(() =>
        journal.update({ rules: Arr.unionWith(thread.rules, signal.rules, (a, b) => a.id === b.id) }),
      )
    case "UsedServer":
    case "SawFile":
    case "Relies":
      return Effect.void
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
      return Effect.sync(() =>
        journal.update({ nativeSessionId, checkpoint, prompted, ...Verify.adopt(thread, accepted) }),
      )
    }
  }
}
