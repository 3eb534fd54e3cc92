/** Runs one schedule against the real relay with its ACP dialect, between a simulated client and a simulated agent. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as SubscriptionRef from "effect/SubscriptionRef"
import * as Dialect from "@torpor/adapters/dialects/acp/relay/Dialect"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { Adapter, Config, Host, Store } from "@torpor/core"
import { pass, turnsOfTheLoop } from "../Schedule.ts"
import { Judge } from "./Judge.ts"
import type { Op, Step } from "./Schedule.ts"
import { faults, SimulatedAgent, slowSteps } from "./SimulatedAgent.ts"
import { SimulatedClient } from "./SimulatedClient.ts"

const command = ["simulated"]

const config: Config.Input = {
  executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs: 1000, closeTimeoutMs: 1500 } },
  agents: { simulated: { command, idleEvidence: "processes" } },
}

/** Gives the guarantees that were broken. */
export const run = Effect.fnUntraced(function* (steps: ReadonlyArray<Step>) {
  const world = yield* TestHost.makeWorld()
  const fork = yield* FiberSet.makeRuntime()
  const judge = new Judge()
  const agent = new SimulatedAgent(world.machine, judge, fork)
  const client = new SimulatedClient(judge)
  let host: Host.Host["Service"] | undefined

  /** As in `torpor acp`, the relay's Scope closes when the client has gone, and then the host's. */
  const serve = Effect.gen(function* () {
    let installed: Adapter.Adapter | undefined
    const findAdapter = (name: string) => (installed ? Effect.succeed(installed) : Adapter.unknownAgent(name, []))
    host = (yield* TestHost.make({ world, config, findAdapter })).host
    const editor = {
      input: client.toRelay,
      output: client.fromRelay,
      install: (adapter: Adapter.Adapter) => (installed = adapter),
      memory: undefined,
      allowSleep: () => Effect.void,
    }
    yield* Dialect.run(editor, {
      choice: { command },
      start: { command, env: {}, cwd: TestHost.FOLDER },
      spawn: agent.spawn,
    }).pipe(
      Effect.scoped,
      Effect.provideService(Host.Host, host),
      Effect.provideService(Store.Store, world.store),
      Effect.provideService(Config.Config, yield* SubscriptionRef.make(Config.make(config))),
    )
  })
  const proxy = fork(Effect.scoped(serve))
  client.request("initialize", { protocolVersion: 1 })
  client.newSession()
  while (client.open.length === 0 && judge.waiting.size > 0 && !proxy.pollUnsafe()) yield* turnsOfTheLoop(1)

  const perform = ({ op, n, ...step }: Step): Effect.Effect<unknown> | void => {
    const sessionId: string | undefined = client.open[step.session % client.open.length]
    const inSession = (act: (sessionId: string) => void) => () => (sessionId ? act(sessionId) : undefined)
    const ops: Record<Op, () => Effect.Effect<unknown> | void> = {
      wait: () => pass([10, 100, 500, 1000, 1000, 3000][n % 6]),
      newSession: () => client.newSession(),
      prompt: inSession((sessionId) => client.prompt(sessionId)),
      cancel: inSession((sessionId) => client.send({ method: "session/cancel", params: { sessionId } })),
      sessionRequest: inSession((sessionId) => client.request("_simulated/ask", { sessionId })),
      list: () => client.request("session/list", {}),
      logIn: () => client.request("authenticate", { methodId: "key" }),
      close: inSession((sessionId) => client.close(sessionId)),
      load: () => client.loadClosed(),
      answer: () => client.answerOldest(),
      unload: inSession((thread) => {
        if (host) fork(Effect.ignore(host.unload({ thread })))
      }),
      finishTurn: () => [...agent.turns][n % agent.turns.size]?.finish("end_turn"),
      agentDies: () => agent.crashes.forEach((crash) => crash()),
      // An exit takes less time than a close allows it.
      slow: () => void agent.delays.set(slowSteps[n % slowSteps.length], [50, 400, 1000][step.turns % 3]),
      misbehave: () => void agent.faults.add(faults[n % faults.length]),
      behave: () => agent.behave(),
      vanish: () => client.vanish(n % 2 === 0),
    }
    return ops[op]()
  }

  for (const step of steps) {
    yield* perform(step) ?? Effect.void
    yield* turnsOfTheLoop(step.turns)
    if (judge.violations.length > 0) return judge.violations
  }

  /** Lets time pass until the test holds, and gives whether it came to that. */
  const eventually = Effect.fnUntraced(function* (test: () => boolean) {
    for (let round = 0; round < 40 && !test(); round++) {
      if (judge.isClientThere) while (client.questions.length > 0) client.answerOldest()
      if (judge.isClientThere) for (const turn of agent.turns) turn.finish("end_turn")
      yield* turnsOfTheLoop(20)
      yield* pass(1000)
    }
    return test()
  })

  agent.behave()
  if (judge.isClientThere) {
    judge.expect(yield* eventually(() => judge.waiting.size === 0), "one answer: a request got none")
    judge.expect(yield* eventually(() => judge.running.size === 0), "an idle agent was never unloaded")
    client.vanish(false)
  }
  yield* eventually(() => proxy.pollUnsafe() !== undefined && judge.running.size === 0)
  const end = proxy.pollUnsafe()
  judge.expect(end !== undefined && Exit.isSuccess(end), `the proxy did not end well: ${JSON.stringify(end)}`)
  judge.expect(judge.running.size === 0, "a process is left")
  judge.expect(world.machine.signals.length === 0, "an agent was signalled")
  return judge.violations
})
