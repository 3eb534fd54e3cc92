import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import * as Ref from "effect/Ref"
import * as Scope from "effect/Scope"
import { PressureMonitor } from "@torpor/memory/PressureMonitor"
import { AdapterError } from "../adapter/Adapter.ts"
import * as Metrics from "./Metrics.ts"
import * as Inherited from "../process/Inherited.ts"
import * as ProcessTree from "../process/ProcessTree.ts"
import * as TorporError from "../model/TorporError.ts"
import type { Actor, Link } from "./Actor.ts"
import type { Env, Identity } from "../model/Thread.ts"
import * as Verify from "./Verify.ts"

type Attempt<A> = Effect.Effect<A, TorporError.TorporError>

const OPEN_TIMEOUT_S = 120
const ANEW = "The agent saved nothing of the first turn, so its session starts anew."

/** Gives an adapter's failure the thread's name and its way out. */
export const explained = <A, R>(
  actor: Actor,
  effect: Effect.Effect<A, AdapterError, R>,
): Effect.Effect<A, TorporError.TorporError, R> =>
  Effect.mapError(effect, (error) => TorporError.make(Verify.explain(actor.thread, error)))

/** Fails an agent's operation that takes too long. */
export const within =
  (seconds: number) =>
  <A>(effect: Effect.Effect<A, AdapterError>): Effect.Effect<A, AdapterError> =>
    Effect.timeoutOrElse(effect, {
      duration: seconds * 1000,
      orElse: () => new AdapterError({ kind: "agent", message: `the agent did not answer within ${seconds} s` }),
    })

export const identify = (actor: Actor, env: Env | undefined): Attempt<Identity> =>
  Effect.flatMap(actor.runtime.adapters.get(actor.thread.agent), (adapter) =>
    adapter.identify(env ?? actor.runtime.environment.current(), actor.thread.cwd),
  )

/** The identity of a sender's environment, if it is the thread's. */
export const admit = (actor: Actor, env: Env | undefined): Attempt<Identity> =>
  Effect.tap(identify(actor, env), (identity) => {
    const refusal = Verify.checkIdentity(actor.thread, identity)
    return refusal === undefined ? Effect.void : TorporError.make(refusal)
  })

/** Each connection is a child scope of the memory monitor. Under pressure it saves the output that it holds. */
const watchMemory = Effect.fnUntraced(function* (actor: Actor) {
  const { runtime } = actor
  const scope = yield* Effect.scope
  const child = yield* runtime.memory.child
  let registered = false
  const check = PressureMonitor.use(
    Effect.fnUntraced(function* (monitor) {
      if (!registered)
        yield* Scope.provide(scope)(
          monitor.onPressure(
            "soft",
            Effect.sync(() => actor.nudge()),
          ),
        )
      registered = true
      yield* monitor.scheduleCheck
      yield* runtime.checkMemory
      runtime.onChange()
    }),
  )
  return child.provide(check)
})

/** Checks all that can be checked without the agent, and then starts it. */
const launch = Effect.fnUntraced(function* (actor: Actor) {
  const { runtime } = actor
  const adapter = yield* runtime.adapters.get(actor.thread.agent)
  yield* runtime.environment.awaitSwitch

  const { thread } = actor
  const session = Verify.sessionOf(thread)
  const [startedFor] = actor.state.queue
  const env = actor.envOf(startedFor)
  if (!(yield* runtime.isDirectory(thread.cwd))) {
    return yield* TorporError.make(Verify.refusal(thread, "cwd", `its folder ${thread.cwd} is gone`))
  }
  const identity = yield* admit(actor, env)
  if (session.resume !== null && adapter.checkHistory) yield* explained(actor, adapter.checkHistory(session, env))

  const { spares, makeRoom } = runtime.reclaimer()
  const parked = yield* spares.take({ ...thread, identity }, env)
  if (parked === undefined) yield* makeRoom(thread.agent)
  const scope = parked?.scope ?? (yield* Scope.make())

  const link = Effect.gen(function* () {
    const joined = adapter.join === undefined ? parked?.tree : yield* adapter.join(session, env)
    const tree = joined ?? (yield* ProcessTree.make(runtime.table))
    const generation = thread.generation + 1
    // The marker is on disk before any process carries it, so that no crash leaves one that nobody can find.
    yield* actor.call(actor.save({ generation, identity, lineage: tree.lineage() }))
    yield* Ref.set(actor.generation, generation)

    const afterTool = yield* watchMemory(actor)
    const start = parked?.spare.bind ?? adapter.launch
    const connection = yield* explained(actor, start({ session, env, tree, emit: actor.emitter(generation) }))
    if (connection.processes?.commandsLeaveGroup) tree.trustGroup()
    return (actor.link = { adapter, connection, tree, env, identity, startedFor, scope, afterTool })
  })
  const undo = parked === undefined ? Scope.close(scope, Exit.void) : spares.end(parked)
  return yield* link.pipe(
    Scope.provide(scope),
    Effect.onError(() => Effect.andThen(Ref.set(actor.generation, null), undo)),
  )
})

const noteShortfalls = (actor: Actor, { env, tree }: Link): void => {
  const [agent] = tree.lineage().agents
  const shortfalls = agent === undefined ? [] : Inherited.shortfalls(env, agent.pid)
  if (shortfalls.length === 0) return
  const fix = "After `torpor stop`, the next `send` starts a daemon with what its own shell has."
  actor.journal.append({ type: "note", text: `The agent has from its host ${shortfalls.join(", and ")}. ${fix}` })
}

/** Opens the session, and records the agent's report only if it shows the same conversation. */
export const open: (actor: Actor, link: Link) => Attempt<void> = Effect.fnUntraced(function* (actor, link) {
  const report = yield* explained(actor, within(OPEN_TIMEOUT_S)(link.connection.open(Verify.sessionOf(actor.thread))))
  yield* Effect.ignore(link.tree.settle, { log: "Debug" })
  yield* actor.call(
    Effect.suspend(() => {
      const checked = Verify.checkReport(actor.thread, report)
      if (checked._tag === "Failure") {
        actor.journal.update({ offered: checked.failure.offered })
        return TorporError.make(checked.failure.reason)
      }
      if (link.exited !== undefined) return TorporError.make(Verify.refusal(actor.thread, "agent", link.exited))
      actor.journal.update(checked.success)
      if (report.anew) actor.journal.append({ type: "note", text: ANEW })
      noteShortfalls(actor, link)
      return actor.step({ _tag: "Opened" })
    }),
  )
})

/** The work of the `loading` phase. */
export const load: (actor: Actor) => Attempt<void> = Effect.fn("Thread.load")(
  function* (actor: Actor) {
    const started = actor.runtime.elapsed()
    actor.lastRefusal = undefined
    yield* actor.runtime.checkMemory
    yield* open(actor, yield* launch(actor))
    yield* Metric.update(Metrics.wakeSeconds, (actor.runtime.elapsed() - started) / 1000)
  },
  (effect, actor) =>
    Effect.catch(effect, ({ reason }) =>
      actor.call(
        Effect.suspend(() => {
          const launched = actor.link !== undefined
          if (!launched) actor.journal.update({ lineage: null })
          actor.lastRefusal = reason
          return actor.step({ _tag: "NotOpened", error: reason, launched })
        }),
      ),
    ),
)
