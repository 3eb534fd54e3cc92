/** The two halves of an unload: the consent, which can be called off, and the receipt. */
import * as Effect from "effect/Effect"
import type { Finding } from "../model/Blocker.ts"
import type { Attempt } from "../model/TorporError.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import type { Actor } from "./Actor.ts"
import { within } from "./Calls.ts"
import * as Closing from "./Closing.ts"
import { type Link, stepsToClose } from "./Link.ts"
import { openSession } from "./Load.ts"
import * as Verify from "./Verify.ts"

/** How long to wait for an agent that nobody holds. Asking again is cheap, so it is short. */
const REMAINS_TIMEOUT_MS = 2000

/** The work of the phase `Consenting`: the last moment at which the store, the agent or its group can call an unload off. */
export const askConsent: (actor: Actor, link: Link) => Attempt<void> = Effect.fnUntraced(function* (actor, link) {
  const { connection, process, member } = link
  const isSaved = yield* Effect.isSuccess(actor.ask({ _tag: "Save" }))
  const release = isSaved ? connection.release : undefined
  const objections: ReadonlyArray<Finding> =
    release === undefined
      ? []
      : yield* Effect.catch(within(10, release), ({ message }) =>
          Effect.succeed([{ kind: "unknown" as const, detail: message }]),
        )

  const consents = isSaved && objections.length === 0
  process.tell(consents ? { _tag: "Consent", member } : { _tag: "CallOff" })
  if (yield* process.decision) return actor.tell({ _tag: "Consented" })

  // The agent has let go of the session. If it cannot open it again, the connection must take no message.
  if (consents && release !== undefined) {
    yield* Effect.catch(openSession(actor, link), ({ message }) =>
      Effect.sync(() => actor.tell({ _tag: "Exited", detail: message })),
    )
  }
  yield* actor.ask({ _tag: "CalledOff", objections })
})

/** The agent did not exit cleanly, so it never confirmed that it had saved. Its history file is checked instead. */
const checkHistory = Effect.fnUntraced(function* ({ services, snapshot }: Actor) {
  const { thread } = snapshot()
  const session = Verify.sessionOf(thread)
  if (session.resume === null) return "the session has no history yet"
  const adapter = yield* services.adapters.get(thread.agent)
  if (adapter.checkHistory === undefined) return "the agent's history can only be checked at the next resume"
  // Another program that holds the session refuses the next resume. It does not make this close uncertain.
  yield* Effect.catch(adapter.checkHistory(session), (error) => (error.kind === "held" ? Effect.void : error))
  return "the history check passed"
})

/** The close of a connection that nobody holds: a dead host's, or one whose own close fell short. */
const unheld = { transport: Effect.succeed("no host holds it open"), output: Effect.succeed("no host reads it") }

/** The work of the phase `Closing`. */
export const gatherReceipt: (actor: Actor, link: Link | undefined, plan: Closing.Plan) => Attempt<void> = Effect.fn(
  "Thread.unload",
)(function* (actor, link, plan) {
  const { owner, settings } = actor.services
  const { thread } = actor.snapshot()
  const { lineage } = thread
  const tree =
    link?.tree ?? (lineage ? ProcessTree.inherit(owner.table, lineage) : yield* ProcessTree.make(owner.table))
  const held = link !== undefined && Closing.isOpen(link.resources) ? link : undefined

  const savedByAgent = () => {
    if (plan.fresh) return Effect.succeed("the native session was given up")
    if (plan.reason === "refused") return Effect.succeed("no message was sent")
    const leftCleanly = held !== undefined && !plan.force && plan.reason !== "crash"
    return leftCleanly ? held.connection.close.persistence : checkHistory(actor)
  }
  // A turn that the agent began as it was asked to leave is allowed to finish.
  let { turnsEnded } = actor.snapshot()
  const isWorking = () => {
    const now = actor.snapshot()
    const hasWorked = now.turn !== null || now.turnsEnded > turnsEnded
    turnsEnded = now.turnsEnded
    return hasWorked && plan.isOrdinary === true
  }

  const receipt = yield* Closing.close(held?.resources ?? (yield* Closing.acquire), {
    ...(held ? stepsToClose(held, plan) : unheld),
    plan,
    tree,
    generation: thread.generation,
    // Torpor's own store is part of it. That command is handled after every signal that the agent has emitted.
    persistence: Effect.tap(savedByAgent(), actor.ask({ _tag: "Save" })),
    timeoutMs: held ? settings().closeTimeoutMs : REMAINS_TIMEOUT_MS,
    isWorking,
  })
  const earlier = yield* ProcessTree.stillRunning(owner.table, thread.leftovers)
  const leftovers = receipt.jobsLeft.length > 0 ? [...earlier, tree.lineage()] : earlier
  yield* actor.ask({ _tag: "Conclude", receipt, leftovers })
}, Effect.scoped)
