import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { FakeConnection } from "@torpor/adapters/testing/FakeAgent"
import type { World } from "@torpor/adapters/testing/TestHost"
import type { Store } from "@torpor/core"

export const SECRET = "canary-secret"
export const GHOST = "a word from an old connection"

/** What really happened to one launch of the agent, whatever it told its host. */
export interface Truth {
  readonly connection: FakeConnection
  readonly thread: string
  readonly helpers: Array<number>
  /** Work that a close would cut short, with the tick at which each piece began. */
  readonly work: Map<string | number, number>
  /** The probes in the order of their start. `knownAt` is the time from which the host must act on the answer. */
  readonly probes: Array<{ readonly tick: number; readonly time: number; knownAt: number }>
  lied?: string
  failedPart?: string
  readonly generation: number | undefined
  /** Whether its host has loaded the session, and whether the agent has since failed to open it again. */
  wasLoaded?: boolean
  isLost?: boolean
  /** Whether it was refused, and has left a shared process to the others. */
  hasLeft?: boolean
  /** Its answer to the unload under way. It is `void` once a message has come in time to call that off. */
  consent?: "pending" | "given" | "void" | undefined
  /** The time at which the agent gives that answer. */
  answersAt?: number
  /** The helpers that the store knows of. After a crash, any other cannot be told from a job, and is left running. */
  recorded?: ReadonlyArray<number>
  receipts: number
}

/** Watches agents, store and process table from outside the hosts, and notes each broken guarantee. */
export class Judge {
  readonly violations: Array<string> = []
  readonly launches: Array<Truth> = []
  /** Every text that reached an agent, and every message that a host acknowledged. */
  readonly heard = new Set<string>()
  readonly acknowledged = new Map<string, string>()
  /** How many times each thread has been asked for by a message or by `recover`. */
  readonly demands = new Map<string, number>()
  /** Jobs that a user has told Torpor to end, and threads on which one has used force. */
  readonly condemned = new Set<string>()
  readonly forced = new Set<string>()
  readonly jobs = new Map<number, Truth>()
  readonly sharedAgents = new Set<number>()
  tick = 0
  areHostsStopping = false
  readonly #world: World
  /** Each thread with the marker of each process that the store has had it in, even if its host died before it got there. */
  readonly #places = new Set<string>()
  readonly #generations = new Map<string, number>()
  readonly #sessions = new Map<string, string | null>()

  constructor(world: World) {
    this.#world = world
  }

  expect(holds: boolean, violation: string) {
    if (!holds) this.violations.push(violation)
  }

  of(connection: FakeConnection) {
    return this.launches.find((truth) => truth.connection === connection)!
  }

  isAlive({ pid, start }: { pid: number; start: number }) {
    return this.#world.machine.processes.get(pid)?.start === start
  }

  /** Every launch that has had a place in the same process, itself included. */
  neighbours({ connection }: Truth) {
    return this.launches.filter((other) => other.connection.process === connection.process)
  }

  /** Whether a user has named one of the threads that share this process. */
  isNamedIn(threads: ReadonlySet<string>, { connection }: Truth) {
    return [...threads].some((thread) => this.#places.has(`${thread} ${connection.process.marker}`))
  }

  survivors(thread: string) {
    const ofThread = this.launches.filter((truth) => truth.thread === thread && !truth.hasLeft)
    return ofThread.filter(
      ({ connection, recorded = [] }) =>
        this.isAlive(connection.process) ||
        recorded.some((pid) => this.#world.machine.processes.get(pid)?.name === "helper"),
    )
  }

  launched(connection: FakeConnection) {
    const thread = connection.launch.session.threadId
    this.expect(this.survivors(thread).length === 0, "one writer: an agent started beside another")
    const generation = this.#generations.get(thread)
    this.launches.push({ connection, thread, generation, helpers: [], work: new Map(), probes: [], receipts: 0 })
    const wakes = this.launches.filter((truth) => truth.thread === thread).length
    this.expect(wakes <= (this.demands.get(thread) ?? 0), "reading never wakes: an agent started with no message")
  }

  /** The host has decided on an ordinary unload. Only work that began after a fresh probe can have escaped it. */
  released(connection: FakeConnection, time: number) {
    const { work, probes } = this.of(connection)
    const probe = probes.findLast(({ knownAt }) => knownAt <= time)
    const verdict = probe !== undefined && time - probe.time <= 5000 ? probe.tick : this.tick
    this.expect(
      [...work.values()].every((tick) => tick >= verdict),
      "no work is killed: a busy agent was told to leave",
    )
  }

  /** A live process is asked to exit. Unless a user forces it, every session in it must have consented. */
  dismissed(connection: FakeConnection) {
    const truth = this.of(connection)
    if (!this.isAlive(connection.process) || this.isNamedIn(this.forced, truth) || this.areHostsStopping) return
    for (const { consent } of this.neighbours(truth).filter(({ wasLoaded, isLost }) => wasLoaded && !isLost)) {
      this.expect(consent !== "void", "a message calls an unload off: the agent was told to leave all the same")
      this.expect(consent === "given", "together or not at all: an agent was told to leave without a session's consent")
    }
  }

  delivered(connection: FakeConnection, text: string, stored: string | undefined) {
    const { thread, lied } = this.of(connection)
    const expected = this.#sessions.get(thread)
    this.expect(!this.heard.has(text), "at most once: a message reached the agent twice")
    this.expect(stored === "submitted", `at most once: a message reached the agent while ${stored} on disk`)
    this.expect(lied === undefined, `the same conversation: a message was sent although ${lied}`)
    this.expect(
      (expected ?? connection.nativeSessionId) === connection.nativeSessionId,
      "the same conversation: a silent fresh session",
    )
    this.heard.add(text)
    this.#sessions.set(thread, connection.nativeSessionId)
  }

  /** The store, with each commit checked as it lands. */
  watch(store: Store.Store["Service"]): Store.Store["Service"] {
    const check = ({ thread, events, receipts }: Store.Commit, now: number) => {
      const written = JSON.stringify([thread, events, receipts])
      this.expect(!written.includes(SECRET), "no secrets: a credential was stored")
      this.expect(!written.includes(GHOST), "stale state: an old connection wrote to the history")
      if (events.some((event) => event.type === "note" && event.text.includes("new native session")))
        this.#sessions.delete(thread.id)

      this.#generations.set(thread.id, thread.generation)
      if (thread.lineage !== null) this.#places.add(`${thread.id} ${thread.lineage.marker}`)
      const launchOf = (generation: number) =>
        this.launches.find((_) => _.thread === thread.id && _.generation === generation)
      const current = launchOf(thread.generation)
      if (current !== undefined && thread.lineage !== null) {
        current.recorded = thread.lineage.helpers.map(({ pid }) => pid)
        if (thread.state === "idle" || thread.state === "busy") current.wasLoaded = true
        const isUndecided = this.neighbours(current).some(({ answersAt = now }) => answersAt > now)
        if (current.consent && isUndecided && events.some(({ type }) => type === "message")) current.consent = "void"
      }
      // Only the close of the connection itself rests on the adapter's word. Later ones gather other evidence.
      for (const { generation, reason, complete } of receipts) {
        const truth = launchOf(generation)
        if (truth !== undefined && reason === "refused" && this.#world.agent.adapter.shared) truth.hasLeft = true
        if (truth === undefined || truth.receipts++ > 0 || reason === "crash" || reason === "recover") continue
        this.expect(
          !complete || !truth.failedPart,
          `unloaded means gone: a receipt is complete without its ${truth.failedPart}`,
        )
      }
      if (thread.state === "unloaded")
        this.expect(this.survivors(thread.id).length === 0, "unloaded means gone: a process survives")
    }
    return {
      ...store,
      commit: (commit) => Effect.zipWith(store.commit(commit), Clock.currentTimeMillis, (_, now) => check(commit, now)),
    }
  }

  /** A shared process in which no session was ever loaded has had no turn, so a host may end it. */
  #isUnusedShare(pid: number) {
    const launches = this.launches.filter(({ connection }) => connection.process.pid === pid)
    return this.sharedAgents.has(pid) && launches.every(({ wasLoaded }) => !wasLoaded)
  }

  checkSignals() {
    for (const { pid } of this.#world.machine.signals.splice(0)) {
      if (this.#isUnusedShare(pid)) continue
      const agent = this.launches.find(({ connection }) => connection.process.pid === pid)
      const job = this.jobs.get(pid)
      const allowed = agent
        ? this.isNamedIn(this.forced, agent)
        : job
          ? this.isNamedIn(this.condemned, job)
          : this.launches.some(({ helpers }) => helpers.includes(pid))
      this.expect(allowed, `only its own processes: ${agent ? "an agent" : job ? "a job" : "a stranger"} was signalled`)
    }
  }
}
