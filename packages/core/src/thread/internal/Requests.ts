/** The approvals and questions that wait for an answer. */
import * as Effect from "effect/Effect"
import type { AdapterError } from "../../model/AdapterError.ts"
import type { Answer, Request } from "../../model/Event.ts"
import { linkOf, turnOf } from "../State.ts"
import { note, type Self } from "./Self.ts"

/** Takes a request off the waiting list: it was answered or, with `null`, withdrawn. */
export const resolve = (self: Self, request: string, answer: Answer | null): void => {
  const turn = turnOf(self.state.phase)?.id ?? null
  if (self.requests.delete(request)) self.journal.append({ type: "answer", turn, request, answer })
}

/** Fails, and leaves the request waiting, if the agent offers no such answer. */
export const answer = (self: Self, request: string, answer: Answer): Effect.Effect<void, AdapterError> =>
  (linkOf(self.state.phase)?.connection.answer(request, answer) ?? Effect.void).pipe(
    // Any other failure means that the agent has gone, which the thread learns by itself.
    Effect.catch((error) => (error.kind === "invalid" ? error : Effect.void)),
    Effect.map(() => resolve(self, request, answer)),
  )

/** Puts a request on the list, and answers it at once if the message of its turn says how. */
export const add = (self: Self, request: Request, turn: string | null): Effect.Effect<void> => {
  self.requests.set(request.id, { request, since: self.actor.services.clock.now() })
  self.journal.append({ type: "request", turn, request })
  const approve = self.messages.get(turn ?? "")?.approve
  const deny = Effect.suspend(() => Effect.ignore(answer(self, request.id, { decision: "deny" }), { log: "Warn" }))
  if (approve === "none") return deny
  if (approve !== "all" || request.kind !== "approval") return Effect.void
  return Effect.catch(answer(self, request.id, { decision: "allow" }), ({ message }) => {
    note(self, `"${request.title}" is denied: ${message}.`)
    return deny
  })
}
