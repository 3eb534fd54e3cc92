import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { failure, type FakeConnection, honest } from "@torpor/adapters/testing/FakeAgent"
import type { World } from "@torpor/adapters/testing/TestHost"
import type { Adapter, ProcessTable, Thread } from "@torpor/core"
import type { Judge, Truth } from "./Judge.ts"

export const slowSteps = ["open", "probe", "release", "transport", "persistence", "configure"] as const

export const faults = [
  "holdsTurns",
  "openFails",
  "wrongSession",
  "widerPermissions",
  "probeFails",
  "refusesClose",
  "staysAlive",
  "claimsToBeGone",
  "transport",
  "output",
  "persistence",
  "turnFails",
] as const

/** The agents of a simulation: slow, failing or lying as the schedule says, and truthful only to the judge. */
export class SimulatedAgents {
  readonly adapter: Adapter.Adapter
  readonly delays = new Map<(typeof slowSteps)[number], number>()
  readonly faults = new Set<(typeof faults)[number]>()
  readonly bystanders: Array<ProcessTable.Process> = []
  /** Threads whose native history was destroyed. */
  readonly damaged = new Set<string>()
  readonly #world: World
  readonly #judge: Judge

  constructor(world: World, judge: Judge, clock: Clock.Clock) {
    this.#world = world
    this.#judge = judge
    const { adapter, script } = world.agent
    const { shared } = adapter
    const judged =
      (connect: Adapter.Adapter["launch"]): Adapter.Adapter["launch"] =>
      (launch) =>
        Effect.tap(connect(launch), () => Effect.sync(() => judge.launched(world.agent.of(launch.session.threadId))))
    this.adapter = {
      ...adapter,
      launch: judged(adapter.launch),
      shared: shared && {
        ...shared,
        program: {
          ...shared.program,
          start: (process) =>
            Effect.map(shared.program.start(process), (program) => {
              for (const { pid } of process.tree.lineage().agents) judge.sharedAgents.add(pid)
              return { ...program, bind: judged(program.bind) }
            }),
        },
      },
    }

    const has = (fault: (typeof faults)[number]) => this.faults.has(fault)
    const delay = (step: (typeof slowSteps)[number]) => {
      const ms = this.delays.get(step)
      return ms === undefined ? Effect.void : Effect.sleep(ms)
    }
    const orFail = (part: "output" | "persistence", connection: FakeConnection) =>
      Effect.suspend(() => (has(part) ? failure((judge.of(connection).failedPart = part)) : Effect.void))

    script.open = (connection, report) =>
      Effect.flatMap(delay("open"), () => {
        const { resume, settings } = connection.launch.session
        const truth = judge.of(connection)
        truth.consent = undefined
        if (has("openFails") || !judge.isAlive(connection.process)) {
          truth.isLost = true
          return failure("it did not start")
        }
        if (has("wrongSession") && resume !== null) {
          Object.assign(truth, { lied: "another session opened", isLost: true })
          return Effect.succeed({ ...report, nativeSessionId: "another" })
        }
        if (has("widerPermissions") && settings.permissionMode !== undefined) {
          Object.assign(truth, { lied: "permissions widened", isLost: true })
          return Effect.succeed({ ...report, accepted: { ...report.accepted, permissionMode: "bypass" } })
        }
        return Effect.succeed(report)
      })
    script.reply = (connection, text) =>
      Effect.flatMap(Effect.orDie(world.store.turn(connection.launch.session.threadId, text)), (turn) => {
        const truth = judge.of(connection)
        judge.delivered(connection, text, turn?.state)
        truth.work.delete("own turn")
        if (has("turnFails")) return failure("the model is overloaded")
        if (!has("holdsTurns")) return honest.reply(connection, text)
        return Effect.sync(() => void truth.work.set("turn", judge.tick - 1))
      })
    script.cancel = (connection) => Effect.sync(() => this.finishTurn(judge.of(connection), "cancelled"))
    script.configure = (_, settings) => Effect.as(delay("configure"), settings)
    script.probe = (connection) => {
      const probe = { tick: judge.tick - 1, time: clock.currentTimeMillisUnsafe(), knownAt: Infinity }
      judge.of(connection).probes.push(probe)
      const found = connection.work
      const answer = Effect.sync(() => {
        // A reader's probe may find new work in the very instant at which an earlier one has let the close begin.
        probe.knownAt = clock.currentTimeMillisUnsafe() + (found.length > 0 ? 1 : 0)
        return found
      })
      return Effect.andThen(delay("probe"), has("probeFails") ? failure("no answer") : answer)
    }
    script.release = (connection) => {
      const now = clock.currentTimeMillisUnsafe()
      const truth = judge.of(connection)
      const refuses = has("refusesClose")
      judge.released(connection, now)
      truth.consent = "pending"
      truth.answersAt = now + (this.delays.get("release") ?? 0)
      return Effect.map(delay("release"), () => {
        if (truth.consent === "pending") truth.consent = refuses ? undefined : "given"
        return refuses ? [{ kind: "hook" as const, detail: "held" }] : []
      })
    }
    script.transport = (connection) => {
      judge.dismissed(connection)
      return Effect.flatMap(delay("transport"), () => {
        if (!has("staysAlive") && !has("claimsToBeGone")) connection.exit()
        if (!has("transport")) return Effect.void
        // A session that is closed before the others of its process does not wait for the way in to be shut.
        const waiting = judge.neighbours(judge.of(connection)).filter(({ consent }) => !shared || consent === "given")
        for (const truth of waiting) truth.failedPart = "transport"
        return failure("transport")
      })
    }
    script.output = (connection) =>
      Effect.andThen(has("claimsToBeGone") ? Effect.void : connection.exited, orFail("output", connection))
    script.persistence = (connection) => Effect.andThen(delay("persistence"), orFail("persistence", connection))
  }

  finishTurn({ connection, work }: Truth, state: "completed" | "cancelled" = "completed") {
    if (work.delete("turn")) connection.endTurn({ state })
    if (work.delete("own turn")) connection.emit({ _tag: "TurnEnded", messageId: null, outcome: { state } })
  }

  beginOwnTurn({ connection, work }: Truth) {
    if (work.has("turn") || work.has("own turn") || connection.nativeSessionId === "") return
    work.set("own turn", this.#judge.tick)
    connection.emit({ _tag: "TurnStarted" })
  }

  /** Some work is announced. Other work, such as a timer, shows only in the probe. */
  toggleWork({ connection, work }: Truth, announced: boolean) {
    if (!work.delete("task")) work.set("task", this.#judge.tick)
    connection.work = work.has("task") ? [{ kind: "background-task", detail: "a task" }] : []
    if (announced) connection.emit({ _tag: "WorkChanged" })
  }

  toggleJob(truth: Truth) {
    const { connection, work } = truth
    const pid = [...work.keys()].find((key) => typeof key === "number")
    if (pid !== undefined) return this.#world.machine.exit(pid)
    const job = connection.startJob({ onExit: () => work.delete(job.pid) })
    work.set(job.pid, this.#judge.tick)
    this.#judge.jobs.set(job.pid, truth)
  }

  loseHistory(thread: string) {
    const last = this.#judge.launches.findLast((truth) => truth.thread === thread)
    if (last !== undefined && this.#world.agent.sessions.delete(last.connection.nativeSessionId))
      this.damaged.add(thread)
  }

  behave() {
    this.delays.clear()
    this.faults.clear()
  }

  /** Every fault, turn, task and job ends. */
  rest() {
    this.behave()
    for (const truth of this.#judge.launches) {
      this.finishTurn(truth)
      if (truth.work.has("task")) this.toggleWork(truth, true)
    }
    for (const pid of this.#judge.jobs.keys()) this.#world.machine.exit(pid)
  }

  /** Ends the agents of a quarantined thread, as its user is told to. A shared one may never have had its session. */
  endOrphans({ state, lineage }: Thread.Thread) {
    const { machine } = this.#world
    for (const { pid, name, marker } of state === "quarantined" ? machine.processes.values() : []) {
      if (name === "agent" && marker === lineage?.marker) machine.exit(pid)
    }
  }

  checkBystanders() {
    this.#judge.expect(
      this.bystanders.every((_) => this.#judge.isAlive(_)),
      "only its own processes: a bystander was ended",
    )
  }
}
