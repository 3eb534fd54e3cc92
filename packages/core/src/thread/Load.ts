/** The wake: check what can be checked with no agent, start one, open the session, and verify it. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type { Env, Identity } from "../model/Thread.ts"
import type { Attempt } from "../model/TorporError.ts"
import * as Inherited from "../process/Inherited.ts"
import type { Actor } from "./Actor.ts"
import { explained, within } from "./Calls.ts"
import * as Link from "./Link.ts"
import * as Metrics from "./Metrics.ts"
import * as Verify from "./Verify.ts"

const OPEN_TIMEOUT_S = 120

export const identify = ({ services, snapshot }: Actor, env: Env | undefined): Attempt<Identity> =>
  Effect.flatMap(services.adapters.get(snapshot().thread.agent), (adapter) =>
    adapter.identify(env ?? services.environment.current(), snapshot().thread.cwd),
  )

/** The identity of a sender's environment, if it is the thread's. */
export const checkSenderIdentity = (actor: Actor, env: Env | undefined): Attempt<Identity> =>
  Effect.tap(identify(actor, env), (identity) => Verify.checkIdentity(actor.snapshot().thread, identity) ?? Effect.void)

const orRefuse = (work: Attempt<void>, actor: Actor) =>
  Effect.catch(work, ({ reason }) => actor.ask({ _tag: "Refuse", error: reason }))

/** The work of the phase `Launching`. */
export const launch: (actor: Actor) => Attempt<void> = Effect.fn("Thread.load")(function* (actor: Actor) {
  const { adapters, environment, reclaimer, isDirectory } = actor.services
  yield* reclaimer.checkMemory
  const adapter = yield* adapters.get(actor.snapshot().thread.agent)
  yield* environment.awaitSwitch

  const { thread, queue } = actor.snapshot()
  const [startedFor] = queue
  const env = actor.envOf(startedFor)
  const session = Verify.sessionOf(thread)
  if (!(yield* isDirectory(thread.cwd))) return yield* Verify.refuse(thread, "cwd", `its folder ${thread.cwd} is gone`)
  const identity = yield* checkSenderIdentity(actor, env)
  if (session.resume !== null && adapter.checkHistory) yield* explained(actor, adapter.checkHistory(session, env))
  actor.tell({ _tag: "Launched", link: yield* Link.make(actor, { adapter, env, identity, startedFor }) })
}, orRefuse)

/** Opens the session, and has the actor verify the agent's report. */
export const openSession: (actor: Actor, link: Link.Link) => Attempt<void> = Effect.fnUntraced(function* (actor, link) {
  const session = Verify.sessionOf(actor.snapshot().thread)
  const report = yield* explained(actor, within(OPEN_TIMEOUT_S, link.connection.open(session)))
  yield* Effect.ignore(link.tree.settle, { log: "Debug" })
  yield* actor.ask({ _tag: "Verify", report })
})

const noteShortfalls = (actor: Actor, { env, tree }: Link.Link) => {
  const [agent] = tree.lineage().agents
  const shortfalls = agent === undefined ? [] : Inherited.shortfalls(env, agent.pid)
  const fix = "After `torpor stop`, the next `send` starts a daemon with what its own shell has."
  const text = `The agent has from its host ${shortfalls.join(", and ")}. ${fix}`
  return shortfalls.length === 0 ? Effect.void : actor.ask({ _tag: "Note", text })
}

/** The work of the phase `Opening`. */
export const open: (actor: Actor, link: Link.Link) => Attempt<void> = Effect.fn("Thread.open")(function* (
  actor: Actor,
  link: Link.Link,
) {
  yield* noteShortfalls(actor, link)
  yield* openSession(actor, link)
  yield* Metric.update(Metrics.wakeSeconds, (actor.services.clock.elapsed() - link.startedAt) / 1000)
}, orRefuse)
