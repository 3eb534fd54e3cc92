import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { honest } from "@torpor/adapters/testing/FakeAgent"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { type Config, Follow, type Protocol, type TorporError } from "@torpor/core"

export { failure, honest } from "@torpor/adapters/testing/FakeAgent"
export { advance, settle } from "@torpor/adapters/testing/TestHost"

export const TIMEOUT = 600_000
export const CLOSE_TIMEOUT = 10_000
/** A close is judged a moment after its deadline, in case the machine slept through it. */
export const PAST_CLOSE_TIMEOUT = CLOSE_TIMEOUT + 500

type IdleUnload = Partial<Config.IdleUnload>

export const config = (idleUnload: IdleUnload = {}, budget: string | null = null): Config.Input => ({
  executionConnections: { idleUnload: { mode: "enforce", ...idleUnload } },
  memory: { budget },
})

/** A host in `enforce` mode, unless told otherwise, on the fake agent and the test clock. */
export const aHost = Effect.fnUntraced(function* (idleUnload?: IdleUnload, options?: TestHost.Options) {
  const made = yield* TestHost.make({ config: config(idleUnload), ...options })
  const { host, world } = made
  const { agent, machine } = world
  // No time passes while a test's Scope closes, so nothing may hang then.
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      Object.assign(agent.script, honest)
      for (const connection of agent.connections) connection.exit()
    }),
  )

  const handle = (thread: string) => {
    const view = Effect.andThen(TestHost.settle, host.get({ thread }))
    const events = Stream.runCollect(Follow.history(host, { thread }))
    return {
      id: thread,
      thread,
      view,
      events,
      state: Effect.map(view, (_) => _.state),
      blockers: Effect.map(view, (_) => _.blockers.map(({ kind }) => kind)),
      receipts: host.receipts({ thread }),
      /** The last state of each turn, by message id. */
      turns: Effect.map(events, (all) =>
        Object.fromEntries(
          all.flatMap((e) =>
            e.type === "turn" ? [[e.turn, e.state]] : e.type === "message" ? [[e.turn, "queued"]] : [],
          ),
        ),
      ),
      /** What the agent has been sent in the thread's native session. */
      heard: Effect.map(view, (_) => agent.sessions.get(_.nativeSessionId!)),
      ask: (content: string, more?: Partial<Protocol.Params<"send">>) =>
        Effect.tap(Follow.ask(host, { thread, content, ...more }), TestHost.settle),
      /** Sends a message whose id is its text, and does not wait for the reply. */
      send: (content: string, more?: Partial<Protocol.Params<"send">>) =>
        Effect.tap(host.send({ thread, content, messageId: content, ...more }), TestHost.settle),
      get connection() {
        return agent.of(thread)
      },
    }
  }
  const newThread = (name: string, more?: Partial<Protocol.Params<"start">>) =>
    Effect.map(host.start({ name, agent: "fake", cwd: TestHost.FOLDER, ...more }), ({ id }) => handle(id))
  const idleThread = (name = "chat", more?: Partial<Protocol.Params<"start">>) =>
    Effect.tap(newThread(name, more), (thread) => thread.ask("hello"))
  const unloadedThread = (name = "chat", more?: Partial<Protocol.Params<"start">>) =>
    Effect.tap(idleThread(name, more), ({ thread }) => Effect.andThen(host.unload({ thread }), TestHost.settle))

  /** Makes one of the agent's steps wait until the gate is opened. */
  const gate = (step: keyof typeof honest) => {
    const opened = Deferred.makeUnsafe<void>()
    const real: any = honest[step]
    agent.script[step] = (...args: Array<unknown>) => Effect.andThen(Deferred.await(opened), () => real(...args)) as any
    return Effect.andThen(Deferred.succeed(opened, undefined), TestHost.settle)
  }

  return { ...made, agent, script: agent.script, machine, handle, newThread, idleThread, unloadedThread, gate }
})

export const reasonOf = <A, R>(effect: Effect.Effect<A, TorporError.TorporError, R>) =>
  Effect.map(Effect.flip(effect), ({ reason, message }) => ({ ...reason, message }))

/** Runs an effect that needs time to pass. */
export const during = <A, E>(ms: number, effect: Effect.Effect<A, E>) =>
  Effect.flatMap(Effect.forkChild(effect), (fiber) => Effect.andThen(TestHost.advance(ms), Fiber.join(fiber)))
