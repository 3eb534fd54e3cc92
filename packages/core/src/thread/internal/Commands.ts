/** What the actor does for each command. All of it runs on the actor's fiber, between two pieces of mail, and is quick. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Metric from "effect/Metric"
import * as Ref from "effect/Ref"
import type { Draft, Message } from "../../model/Event.ts"
import { shortfall } from "../../model/Receipt.ts"
import * as TorporError from "../../model/TorporError.ts"
import type { Attempt } from "../../model/TorporError.ts"
import { messageOf } from "../../store/Lookup.ts"
import type { Command, Reply, Tag } from "../Command.ts"
import * as Metrics from "../Metrics.ts"
import { hasNoAgent, isSettled, linkOf, type Phase, turnOf } from "../State.ts"
import * as Verify from "../Verify.ts"
import { quarantine, step } from "./Actions.ts"
import * as Requests from "./Requests.ts"
import { note, save, type Self, senderKey, touch } from "./Self.ts"

type Handler<T extends Tag> = (self: Self, command: Command<T>) => Attempt<Reply<T>>

/** A command that is not due waits in the actor, while later mail is handled. */
export const isDue = (command: Command, phase: Phase): boolean => {
  if (command._tag === "Wait") return command.until(phase)
  const needsRest =
    ["Set", "Close", "Recover"].includes(command._tag) || (command._tag === "Amend" && command.needsNoAgent)
  return !needsRest || isSettled(phase)
}

/** Asked just before anything that would start an agent. */
const refuseUnlessOpen = ({ actor, journal: { thread } }: Self) =>
  actor.services.isStopping() ? TorporError.stopping() : Verify.refuseIfQuarantined(thread)

const findRepeat = Effect.fnUntraced(function* (self: Self, message: Message) {
  const { store } = self.actor.services
  const { id, name } = self.journal.thread
  yield* save(self)
  const turn = yield* store.turn(id, message.turn)
  if (turn === undefined) return undefined
  if (!Equal.equals((yield* messageOf(store, id, turn)).content, message.content)) {
    return yield* TorporError.invalid(`Thread "${name}" has another message with the id "${turn.id}". Use a new id.`)
  }
  return turn.resendable ? undefined : { state: turn.state, after: turn.seq - 1, seq: self.journal.seq }
})

const send: Handler<"Send"> = Effect.fnUntraced(function* (self, { message, env, identity, mayRepeat }) {
  const repeat = mayRepeat ? yield* findRepeat(self, message) : undefined
  if (repeat !== undefined && repeat.state !== "queued") return repeat
  yield* refuseUnlessOpen(self)

  const seq = self.journal.seq + 1
  if (repeat === undefined) {
    touch(self)
    // Never lost: the message is on disk before it is acknowledged, and before anything acts on it.
    yield* save(self, { identity }, message)
  }
  self.latestSender = { env }
  self.actor.services.senders.set(senderKey(self, message.turn), { env })
  if (repeat === undefined) self.messages.set(message.turn, message)
  yield* step(self, repeat === undefined ? { _tag: "Message", id: message.turn } : { _tag: "Wake" })
  return repeat ?? { state: "queued", after: seq - 1, seq }
})

const answer: Handler<"Answer"> = Effect.fnUntraced(function* (self, { requestId, answer }) {
  const { thread } = self.journal
  const request = [...self.requests.values()].find((_) => _.request.id === (requestId ?? _.request.id))?.request
  if (request === undefined) {
    const which = requestId === undefined ? "" : ` with the id "${requestId}"`
    return yield* TorporError.invalid(`No approval or question${which} is waiting in thread "${thread.name}".`)
  }
  const wanted = request.questions?.length ?? 0
  if (answer.decision !== "deny" && (answer.answers?.length ?? 0) !== wanted) {
    return yield* TorporError.invalid(`"${request.title}" in thread "${thread.name}" takes ${wanted} answer(s).`)
  }
  yield* Effect.mapError(Requests.answer(self, request.id, answer), (error) => Verify.explain(thread, error))
  return request.id
})

const set: Handler<"Set"> = (self, { settings, onlyIfFirstInLine }) => {
  const { phase, queue } = self.state
  const changes = Verify.changesOf(self.journal.thread, settings)
  const isFirstInLine = turnOf(phase) === null && queue.length === 0
  if (Object.keys(changes).length === 0 || (onlyIfFirstInLine && !isFirstInLine)) return Effect.undefined
  if (phase._tag !== "Loaded") return Effect.as(save(self, Verify.request(self.journal.thread, changes)), undefined)
  return Effect.as(step(self, { _tag: "Switch" }), { link: phase.link, changes })
}

const woken = ({ journal }: Self) =>
  TorporError.invalid(`Thread "${journal.thread.name}" was woken meanwhile. Try again.`)

const verify: Handler<"Verify"> = Effect.fnUntraced(function* (self, { report }) {
  const { journal } = self
  const { phase } = self.state
  const checked = Verify.checkReport(journal.thread, report)
  if (checked._tag === "Failure") {
    journal.update({ offered: checked.failure.offered })
    return yield* TorporError.make(checked.failure.reason)
  }
  if ("exited" in phase && phase.exited !== undefined)
    return yield* Verify.refuse(journal.thread, "agent", phase.exited)
  journal.update(checked.success)
  if (report.anew) note(self, "The agent saved nothing of the first turn, so its session starts anew.")
  yield* step(self, { _tag: "Opened" })
})

const conclude: Handler<"Conclude"> = Effect.fnUntraced(function* (self, { receipt, leftovers }) {
  const { journal } = self
  const { reason, complete } = receipt
  const link = linkOf(self.state.phase)
  for (const request of self.requests.keys()) Requests.resolve(self, request, null)
  self.lastReceipt = receipt
  journal.addReceipt(receipt)
  yield* Metric.update(Metric.withAttributes(Metrics.closes, { reason, complete: String(complete) }), 1)
  yield* Effect.annotateLogs(Effect.logInfo(complete ? "unloaded" : "quarantined"), { reason })

  if (!complete) {
    const afterCrash = journal.thread.quarantine?.afterCrash ?? (reason === "crash" || reason === "shutdown")
    return yield* quarantine(self, shortfall(receipt), afterCrash)
  }
  journal.update({ lineage: null, quarantine: null, leftovers })
  yield* step(self, { _tag: "Closed" })
  const mayWake = self.state.phase._tag === "Unloaded" && ["timeout", "cap", "manual"].includes(reason)
  if (link !== undefined && mayWake) self.actor.services.reclaimer.startSpare(journal.thread, link.env, link.adapter)
})

const handlers: { readonly [T in Tag]: Handler<T> } = {
  Step: (self, { input }) => step(self, input),
  Wait: () => Effect.void,
  Save: (self) => save(self),
  Note: (self, { text }) => Effect.sync(() => note(self, text)),

  FindRepeat: (self, { message }) => findRepeat(self, message),
  Send: send,
  Wake: Effect.fnUntraced(function* (self, { env, cause }) {
    yield* refuseUnlessOpen(self)
    if (cause !== undefined) touch(self)
    self.latestSender = { env, cause }
    yield* step(self, { _tag: "Wake" })
  }),
  Cancel: (self, { messageId }) => {
    const { phase, queue } = self.state
    const ids = [turnOf(phase)?.id ?? [], queue].flat().filter((id) => id === (messageId ?? id))
    return Effect.as(step(self, { _tag: "Cancel", ids }), ids)
  },
  Answer: answer,
  Set: set,
  Amend: (self, { change, note, needsNoAgent }) => {
    const notes: ReadonlyArray<Draft> = note === undefined ? [] : [{ type: "note", text: note }]
    return needsNoAgent && !hasNoAgent(self.state.phase, self.lastReceipt) ? woken(self) : save(self, change, ...notes)
  },
  Close: (self, { plan }) =>
    step(self, { _tag: plan.force && self.state.phase._tag === "Quarantined" ? "Recover" : "Close", plan }),
  Recover: (self, { plan }) => step(self, { _tag: "Recover", plan }),
  Remove: Effect.fnUntraced(function* (self) {
    const { name: thread } = self.journal.thread
    if (self.state.phase._tag !== "Unloaded") return yield* woken(self)
    yield* self.journal.erase()
    self.ended = TorporError.make({ _tag: "NoSuchThread", thread })
  }),

  BeginGeneration: Effect.fnUntraced(function* (self, { identity, lineage }) {
    const generation = self.journal.thread.generation + 1
    yield* save(self, { generation, identity, lineage })
    yield* Ref.set(self.generation, generation)
    return generation
  }),
  Verify: verify,
  Refuse: Effect.fnUntraced(function* (self, { error }) {
    if (self.state.phase._tag === "Launching") {
      self.journal.update({ lineage: null })
      yield* Ref.set(self.generation, null)
    }
    self.lastRefusal = error
    yield* step(self, { _tag: "NotOpened", error })
  }),
  Configured: (self, { changes, accepted }) => {
    const { journal } = self
    const { permissionMode = accepted.permissionMode } = changes
    const took = permissionMode === (accepted.permissionMode ?? permissionMode)
    journal.update({ ...(took && Verify.request(journal.thread, changes)), accepted })
    const kept = `the agent is in permission mode "${accepted.permissionMode}", not "${permissionMode}"`
    return took ? save(self) : TorporError.invalid(`Thread "${journal.thread.name}": ${kept}.`)
  },
  TakeBack: (self, { id, error, before: { prompted, reliance } }) => {
    if (turnOf(self.state.phase)?.id === id) self.journal.update({ prompted, reliance })
    return step(self, { _tag: "HandedOver", id, error })
  },
  CalledOff: (self, { objections }) => {
    self.objection = objections.map(({ detail }) => detail).join(", ") || undefined
    return step(self, { _tag: "CalledOff" })
  },
  Conclude: conclude,
  Fail: (_, { defect }) => Effect.die(defect),
}

export const run = <T extends Tag>(self: Self, command: Command<T>): Attempt<Reply<T>> =>
  Effect.suspend(() => handlers[command._tag](self, command))
