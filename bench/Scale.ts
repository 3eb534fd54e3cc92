/** Whether size shows: many stored threads, many loaded ones, and a long history. */
import { DatabaseSync } from "node:sqlite"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as TestHost from "@torpor/adapters/testing/TestHost"
import * as Follow from "@torpor/core/protocol/Follow"
import type { Api } from "@torpor/core/protocol/Protocol"
import type { Benchmark } from "./Benchmark.ts"
import * as Race from "./Race.ts"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"
import * as Usage from "./Usage.ts"

export const STORED = 100_000
const LOADED = 10_000
const TURNS = 10_000
const IDLE_S = 4

/** Copies the record of the store's first thread. The copies are unloaded, and have no events. */
export const multiply = (storeFile: string, copies: number): void => {
  using db = new DatabaseSync(storeFile, { timeout: 10_000 })
  const id = "lower(hex(randomblob(16)))"
  const fresh = new Map([
    ["id", id],
    ["nativeSessionId", id],
    ["name", "'copy-' || n"],
    ["ofFolder", "0"],
    ["editorId", "NULL"],
    ["state", "'unloaded'"],
    ["owner", "NULL"],
    ["lineage", "NULL"],
    ["activeAt", "activeAt - n"],
  ])
  const columns = db.prepare("SELECT * FROM threads").columns()
  db.prepare(
    `WITH RECURSIVE copies(n) AS (SELECT 1 WHERE :copies > 0 UNION ALL SELECT n + 1 FROM copies WHERE n < :copies)
     INSERT INTO threads SELECT ${columns.map(({ name }) => fresh.get(name) ?? name).join()}
     FROM copies, (SELECT * FROM threads LIMIT 1)`,
  ).run({ copies })
}

const store = Effect.fnUntraced(function* (name: string, copies: number) {
  const site = yield* Site.make()
  const send = site.run(Site.torpor("send", "-t", "main", "hello"))
  const stop = site.run(Site.torpor("stop"))
  yield* Effect.andThen(send, stop)
  multiply(site.home.storeFile, copies)

  const subject = { name, sandbox: site.sandbox }
  const memory: Array<number> = []
  const serve = Effect.fnUntraced(function* (mark: () => void) {
    const listening = Promise.withResolvers<void>()
    yield* Effect.forkDetach(site.run(Site.torpor("serve"), { text: "Listening", mark: listening.resolve }))
    yield* Effect.promise(() => listening.promise.then(mark))
  })
  const weigh = Effect.map(Usage.memory(site.sandbox), ({ anonymous }) => memory.push(anonymous))
  return {
    start: { ...subject, run: serve, after: Effect.all([Usage.quiet(site.sandbox), weigh, stop, site.drained(0)]) },
    send: { ...subject, run: () => send },
    ps: { ...subject, run: () => site.run(Site.torpor("ps")) },
    memory: () => Row.figure(name, memory),
  }
})

export const stored: Benchmark = Effect.gen(function* () {
  const [small, large] = [yield* store("a store of one thread", 0), yield* store("Torpor", STORED)]
  const row = (what: string, unit: string) => ({
    measure: `100,000 unloaded threads: ${what}`,
    unit,
    target: Row.times(1.2),
  })
  const race = (key: "start" | "send" | "ps", rounds: number) =>
    Race.run({ rounds }, { baseline: small[key], torpor: large[key] })
  return [
    { ...row("the daemon's start", "ms"), ...(yield* race("start", 7)) },
    { ...row("the daemon's anonymous memory", "MB"), baseline: small.memory(), torpor: large.memory() },
    { ...row("a warm `send`", "ms"), ...(yield* race("send", 11)) },
    { ...row("the first page of `ps`", "ms"), ...(yield* race("ps", 11)) },
  ]
})

const converse = Effect.fnUntraced(function* (host: Api, name: string, turns: number) {
  const { id: thread } = yield* host.start({ name, agent: "fake", cwd: TestHost.FOLDER })
  yield* Effect.replicateEffect(Follow.ask(host, { thread, content: "hello" }), turns, { discard: true })
  return thread
})

export const loaded: Benchmark = Effect.gen(function* () {
  const idleUnload = { mode: "enforce", maxIdleConnections: LOADED } as const
  // It is never closed: it holds nothing outside this process, and the fake process table would take minutes.
  const scope = yield* Scope.make()
  const { host } = yield* Scope.provide(TestHost.make({ config: { executionConnections: { idleUnload } } }), scope)
  const before = Usage.liveHeapBytes()
  for (let index = 0; index < LOADED; index++) yield* converse(host, `thread-${index}`, 1)
  yield* Effect.sleep("2 seconds")
  const kB = (Usage.liveHeapBytes() - before) / LOADED / 1000
  yield* Effect.sleep("2 seconds")
  const cpu = Usage.ownCpuMs()
  yield* Effect.sleep(IDLE_S * 1000)
  const idle = (Usage.ownCpuMs() - cpu) / IDLE_S
  if ((yield* host.inspect({ threads: [] })).host.connections !== LOADED) throw new Error("Some were unloaded.")
  return [
    Row.alone("10,000 loaded threads: heap for each", "kB", [kB], Row.atMost(20)),
    Row.alone("10,000 loaded threads: CPU while nothing is due", "ms/s", [idle], Row.atMost(1)),
  ]
})

export const history: Benchmark = Effect.gen(function* () {
  const reader = Effect.fnUntraced(function* (name: string, turns: number) {
    const { host } = yield* TestHost.make()
    const thread = yield* converse(host, "main", turns)
    return { name, inProcess: true, run: () => host.read({ thread, turns: 10 }) }
  })
  const subjects = yield* Effect.all({ baseline: reader("a 10-turn history", 10), torpor: reader("Torpor", TURNS) })
  const figures = yield* Race.run({ rounds: 501, warmUp: 100 }, subjects)
  return [{ measure: "Latest page of a 10,000-turn history", unit: "ms", ...figures, target: Row.times(1.5) }]
})
