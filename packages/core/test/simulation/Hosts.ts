/** Runs one schedule against real hosts and a real store, under the eyes of the judge. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import { type Config, type Host, TorporError } from "@torpor/core"
import { GHOST, Judge, SECRET } from "./Judge.ts"
import { HOSTS, type Op, pass, type Step, THREADS, turnsOfTheLoop } from "./Schedule.ts"
import { faults, slowSteps, SimulatedAgents } from "./SimulatedAgents.ts"

const env = { API_KEY: SECRET }

const config = (n = 0): Config.Input => ({
  executionConnections: {
    idleUnload: {
      mode: n === 10 ? "observe" : n === 11 ? "off" : "enforce",
      idleTimeoutMs: 1000,
      closeTimeoutMs: 1500,
      maxIdleConnections: n % 3 === 1 ? 1 : 5,
    },
  },
  memory: { budget: n % 3 === 2 ? "150B" : null },
})

/** Gives the guarantees that were broken. With `shared`, all the threads of a host live in one process. */
export const run = Effect.fnUntraced(function* (steps: ReadonlyArray<Step>, shared: boolean) {
  const scope = yield* Effect.scope
  const plain = yield* TestHost.makeWorld({ process: { memoryBytes: 100 }, shared })
  const judge = new Judge(plain)
  const watched = judge.watch(plain.store)
  /** Commits from now until one fails, and until the host that makes one dies just after it. */
  const fuses = { failure: -1, death: -1 }
  const commit: typeof watched.commit = Effect.fnUntraced(function* (change) {
    if (fuses.failure-- === 0) return yield* TorporError.make({ _tag: "StoreFailed", detail: "disk I/O error" })
    const writer = fuses.death-- === 0 ? (yield* store.hosts).find(({ id }) => id === change.fence.owner) : undefined
    yield* watched.commit(change)
    if (writer !== undefined) machine.exit(writer.pid)
  })
  const world: TestHost.World = { ...plain, store: { ...watched, commit } }
  const { machine, store } = world
  const agents = new SimulatedAgents(world, judge, yield* Clock.Clock)
  const startHost = TestHost.make({ world, config: config(), adapters: [agents.adapter] })
  const hosts: Array<TestHost.TestHost | undefined> = yield* Effect.replicateEffect(startHost, HOSTS)
  const threads = yield* Effect.forEach(Array.from({ length: THREADS }), (_, i) =>
    Effect.map(hosts[0]!.host.start({ name: `t${i}`, agent: "fake", cwd: TestHost.FOLDER }), ({ id }) => id),
  )
  const sent: Array<{ thread: string; text: string }> = []
  const commands: Array<Fiber.Fiber<unknown>> = []

  const bury = (i: number) => hosts.splice(i, 1, undefined)[0]?.crash ?? Effect.void
  const hostAt = Effect.fnUntraced(function* (i: number) {
    if (hosts[i] !== undefined && !machine.processes.has(hosts[i].pid)) yield* bury(i)
    return (hosts[i] ??= yield* Scope.provide(scope)(startHost)).host
  })
  /** As a client does: ask one host, and go to the owner if that is another. */
  const routed = <A>(i: number, ask: (host: Host.Host["Service"]) => Effect.Effect<A, TorporError.TorporError>) =>
    Effect.catchIf(
      Effect.flatMap(hostAt(i), ask),
      ({ reason }) => reason._tag === "Elsewhere",
      () => Effect.flatMap(hostAt((i + 1) % HOSTS), ask),
    )
  const command = (i: number, ask: (host: Host.Host["Service"]) => Effect.Effect<unknown, TorporError.TorporError>) =>
    Effect.ignore(hostAt(i)).pipe(
      Effect.andThen(Effect.ignore(hostAt((i + 1) % HOSTS))),
      Effect.andThen(
        Effect.ignore(routed(i, ask)).pipe(
          Effect.catchDefect((defect) => Effect.sync(() => judge.expect(false, `a command died: ${String(defect)}`))),
          Effect.forkDetach({ startImmediately: true }),
        ),
      ),
      Effect.map((fiber) => commands.push(fiber)),
    )
  const demand = (thread: string) => judge.demands.set(thread, (judge.demands.get(thread) ?? 0) + 1)
  const send = (i: number, { thread, text }: (typeof sent)[number]) => {
    demand(thread)
    return command(i, (host) =>
      Effect.map(host.send({ thread, content: text, messageId: text, env }), () =>
        judge.acknowledged.set(text, thread),
      ),
    )
  }

  const perform = ({ op, host: i, n, ...step }: Step): Effect.Effect<unknown> | void => {
    const thread = threads[step.thread]
    const truth = judge.survivors(thread).find(({ connection }) => judge.isAlive(connection.process))
    const ops: Record<Op, () => Effect.Effect<unknown> | void> = {
      wait: () => pass([10, 100, 300, 500, 1000, 3000][n % 6]),
      send: () => send(i, sent[sent.push({ thread, text: `m${sent.length}` }) - 1]),
      retry: () => (sent.length === 0 ? undefined : send(i, sent[sent.length - 1 - (n % sent.length)])),
      read: () => command(i, (host) => Effect.all([host.list({}), host.read({ thread }), host.receipts({ thread })])),
      set: () =>
        command(i, (host) => host.set({ thread, settings: n % 2 ? { model: `m${n}` } : { permissionMode: `p${n}` } })),
      cancel: () => command(i, (host) => host.cancel({ thread })),
      pin: () => command(i, (host) => host.pin({ thread, pinned: n % 2 === 0 })),
      unload: () => {
        if (n === 10) judge.condemned.add(thread)
        if (n === 11) judge.forced.add(thread)
        return command(i, (host) => host.unload({ thread, killJobs: n === 10, force: n === 11 }))
      },
      recover: () => {
        demand(thread)
        if (n > 8) judge.forced.add(thread)
        return command(i, (host) => host.recover({ thread, force: n > 8, fresh: n % 4 === 1, env }))
      },
      attach: () => command(i, (host) => Effect.scoped(Effect.andThen(host.attach(thread), Effect.sleep(10_000)))),
      configure: () => hosts[i]?.configure(config(n)),
      pressure: () => void (world.pressure = n / 12),
      finishTurn: () => truth && agents.finishTurn(truth),
      ownTurn: () => truth && agents.beginOwnTurn(truth),
      work: () => truth && agents.toggleWork(truth, n % 2 === 0),
      job: () => truth && agents.toggleJob(truth),
      helper: () => void truth?.helpers.push(truth.connection.startHelper({ ignores: n % 2 ? ["SIGTERM"] : [] }).pid),
      bystander: () => {
        const dead = judge.launches.findLast(({ connection }) => !machine.processes.has(connection.process.pid))
        if (dead !== undefined)
          agents.bystanders.push(machine.spawn({ pid: dead.connection.process.pid, name: "bystander" }))
      },
      lateCallback: () => {
        const old = judge.launches.findLast(
          (_) =>
            _.thread === thread &&
            !world.agent.connections.has(_.connection) &&
            _ !== judge.launches.findLast((_) => _.thread === thread),
        )
        old?.connection.say(GHOST)
        old?.connection.emit({ _tag: "Exited", detail: GHOST })
      },
      agentDies: () => truth?.connection.exit(),
      loseHistory: () => (n < 4 ? agents.loseHistory(thread) : undefined),
      slow: () => void agents.delays.set(slowSteps[n % slowSteps.length], [50, 400, 2000][step.turns % 3]),
      misbehave: () => void agents.faults.add(faults[n % faults.length]),
      behave: () => agents.behave(),
      diskFull: () => void (world.diskError = world.diskError === undefined ? "database or disk is full" : undefined),
      writeFails: () => void (fuses.failure = n),
      hostDiesAtWrite: () => void (fuses.death = n),
      hostDies: () => {
        machine.exit(hosts[i]?.pid ?? NaN)
        // An agent whose host has died may leave by itself, or work on.
        if (n % 2 === 0) truth?.connection.exit()
        return bury(i)
      },
    }
    return ops[op]()
  }

  for (const step of steps) {
    judge.tick++
    yield* perform(step) ?? Effect.void
    yield* turnsOfTheLoop(step.turns)
    judge.checkSignals()
    agents.checkBystanders()
    if (judge.violations.length > 0) return judge.violations
  }

  // All faults end. Whatever the user has been told to do is done, and then everything must come to rest.
  judge.tick++
  world.diskError = undefined
  fuses.failure = fuses.death = -1
  yield* Effect.forEach(hosts, (_, i) => Effect.andThen(hostAt(i), () => hosts[i]!.configure(config())))
  for (let round = 0; round < 2; round++) {
    agents.rest()
    yield* pass(6000)
  }
  // A command also gets a dead host's thread its crash receipt, if the disk was full when the next host started.
  for (const thread of threads) yield* command(0, (host) => host.pin({ thread, pinned: false }))
  for (const ms of [0, 3000, 3000]) yield* pass(ms)
  for (const thread of threads) agents.endOrphans((yield* store.find(thread))[0])
  yield* pass(0)
  for (const thread of threads) {
    const [{ state }] = yield* store.find(thread)
    const queued = (yield* store.openTurns(thread)).length > 0
    if (state !== "quarantined" && !queued) continue
    demand(thread)
    yield* command(0, (host) => host.recover({ thread, fresh: agents.damaged.has(thread), env }))
  }
  for (const ms of [0, 3000, 3000, 3000]) yield* pass(ms)

  judge.checkSignals()
  agents.checkBystanders()
  for (const thread of threads) {
    const [{ state, owner, quarantine }] = yield* store.find(thread)
    judge.expect(
      state === "unloaded" && owner === null,
      `a safe idle thread is ${state} (${owner}, ${quarantine?.detail})`,
    )
    judge.expect((yield* store.openTurns(thread)).length === 0, "a turn is stuck")
    judge.expect(judge.survivors(thread).length === 0, "a process is left")
  }
  for (const [text, thread] of judge.acknowledged) {
    const turn = yield* store.turn(
      threads.find((id) => id === thread)!,
      text,
    )
    judge.expect(turn !== undefined, "never lost: an acknowledged message is not in the store")
    judge.expect(turn?.state !== "completed" || judge.heard.has(text), "a turn completed that the agent never saw")
    judge.expect(!turn?.resendable || !judge.heard.has(text), "at most once: a turn that ran may be sent again")
  }
  judge.expect(
    commands.every((fiber) => fiber.pollUnsafe() !== undefined),
    "a command never returned",
  )
  judge.areHostsStopping = true
  return judge.violations
})
