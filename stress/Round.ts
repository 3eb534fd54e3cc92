/** One conversation, one SIGKILL, and the verdict on what became of it. */
import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import type { Script } from "@torpor/adapters/testing/MockModel"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Follow from "@torpor/core/protocol/Follow"
import * as Cast from "./Cast.ts"
import * as CodexDriver from "./CodexDriver.ts"
import * as Drivers from "./Drivers.ts"
import * as Rig from "./Rig.ts"

export interface Plan {
  readonly via: "daemon" | "editor" | "two windows" | "program" | "codex client"
  readonly victim: Cast.Role
  readonly torpor: readonly [string, ...ReadonlyArray<string>]
  readonly bins: ReadonlyArray<string>
}

/** Each message makes a tool write its name into a file, so that a tool that ran twice shows too. */
const script: Script = ({ prompt = "", dialect }) => {
  if (prompt.startsWith("work")) return Effect.as(Effect.sleep(50), { shell: `echo ${prompt} >> ran; sleep 0.1` })
  // Codex itself ends what is left in a command's session.
  if (prompt.startsWith("job") && dialect === "responses")
    return { shell: `setsid -w sh -c 'sleep 600 >/dev/null 2>&1 &'; echo ${prompt} >> ran` }
  if (prompt.startsWith("job")) return { shell: `nohup sleep 600 >/dev/null 2>&1 & echo ${prompt} >> ran` }
  return { text: "Done." }
}

/** What lives both before and after `ps` looks must be in what it saw. */
const checkShown = Effect.fnUntraced(function* ({ client, sandbox }: Rig.Rig, dead: number) {
  const before = yield* Cast.of(sandbox)
  const { threads, totals } = yield* client.list({})
  const sleepers = yield* Witness.sleepers(sandbox)
  const isHost = ({ role, pid }: Cast.Member) => role === "daemon" || role.endsWith("proxy") || sleepers.includes(pid)
  const after = (yield* Cast.of(sandbox)).filter((member) => !isHost(member))
  const shown = new Set(threads.flatMap(({ pids }) => pids))
  const unlisted = after.filter(
    ({ pid, words }) => !shown.has(pid) && before.some((_) => _.pid === pid && _.words === words),
  )
  // A wrapper that holds no session belongs to no thread, and shows only in the total.
  assert.ok(unlisted.length <= totals.processes - shown.size, `ps does not show ${JSON.stringify(unlisted)}`)
  for (const { state, hostPid } of threads) {
    assert.notEqual(hostPid, dead, "a dead host is shown as the owner")
    assert.ok(
      hostPid !== null || ["unloading", "unloaded", "quarantined"].includes(state),
      `a dead host's thread is ${state}`,
    )
  }
})

/** A program that loses its agent before it has learnt the session's id begins another session. */
const holdOneSession = (via: Plan["via"], agents: ReadonlyArray<Cast.Member>): boolean => {
  const ids = agents.flatMap(({ words }) => /--(?:resume|session-id)\S?(\S*)/.exec(words)?.[1] ?? [])
  return ids.length > (via === "program" ? new Set(ids).size : 1)
}

export const history = Effect.fnUntraced(function* ({ client }: Rig.Rig) {
  const { threads } = yield* client.list({})
  const events = yield* Effect.forEach(threads, ({ id }) => Stream.runCollect(Follow.history(client, { thread: id })))
  return events.flat()
})

export const reaches = Effect.fnUntraced(function* ({ client }: Rig.Rig, state: string) {
  const { threads } = yield* eventually(client.list({}), ({ threads }) => threads.length > 0)
  const latest = Effect.map(client.read({ thread: threads[0]?.id ?? "", turns: 1 }), ({ events }) =>
    events.findLast((event) => event.type === "state"),
  )
  yield* Effect.repeat(latest, { until: (event) => event?.state === state, schedule: Schedule.spaced(5) })
})

/** The last state of each message's turn, by the message's text. */
const outcomes = (rig: Rig.Rig) =>
  Effect.map(history(rig), (events) => {
    const stateOf = (id: string) => events.flatMap((_) => (_.type === "turn" && _.turn === id ? _.state : [])).at(-1)
    const messages = events.filter((_) => _.type === "message")
    return new Map(messages.map(({ turn, content }) => [String(content[0]?.text), stateOf(turn) ?? "queued"]))
  })

const judge = Effect.fnUntraced(function* (rig: Rig.Rig, said: ReadonlyArray<string>, acknowledged: Set<string>) {
  const { model, sandbox } = rig
  const states = yield* outcomes(rig)
  const ledger = join(sandbox.cwd, "ran")
  const ran = existsSync(ledger) ? readFileSync(ledger, "utf8").split("\n") : []
  const remembered = (yield* model.requests).findLast(({ side }) => !side)?.userTexts.join("\n") ?? ""

  for (const text of said) {
    const state = states.get(text)
    const runs = [yield* model.runs(text), ran.filter((line) => line === text).length]
    assert.ok(Math.max(...runs) <= 1, `${text} ran twice: ${runs.join()}`)
    if (state === undefined) assert.deepEqual(runs, [0, 0], `${text} ran, and is not in the history`)
    if (acknowledged.has(text)) assert.ok(state === "completed" || state === "unknown", `${text} is ${state}`)
    if (state !== "completed") continue
    assert.deepEqual(runs, [1, 1], `${text} is completed, and did not run`)
    assert.ok(remembered.includes(text), `the conversation has lost ${text}`)
  }
  const jobs = (yield* Cast.of(sandbox)).filter(({ words }) => words.startsWith("sleep 600"))
  const started = said.filter((text) => text.startsWith("job") && states.get(text) === "completed")
  assert.ok(jobs.length >= started.length, "a job was killed")
  return said.map((text) => states.get(text) ?? "not stored")
})

/** A close that the kill cut short has no complete receipt, and rightly waits for a person. Returns whether there was one. */
export const recoverCutClose = Effect.fnUntraced(function* ({ client }: Rig.Rig) {
  const [{ id: thread, state } = { id: "", state: undefined }] = (yield* client.list({})).threads
  if (state !== "quarantined" || (yield* client.receipts({ thread })).at(-1)?.reason !== "timeout") return false
  return yield* Effect.as(client.recover({ thread }), true)
})

export const play = Effect.fnUntraced(
  function* ({ via, victim, torpor, bins }: Plan) {
    const isWarm = yield* Random.nextBoolean
    // Left to the clock alone, few kills would land in the short states.
    const moment = yield* Random.choice([
      "any",
      "any",
      "loading",
      "busy",
      "busy",
      "idle",
      "unloading",
      "unloading",
    ] as const)
    const delay = yield* Random.nextBetween(0, { any: 2000, loading: 300, busy: 400, idle: 100, unloading: 15 }[moment])
    const [shortest, longest] = victim === "sleeping proxy" ? [1000, 3000] : [moment === "unloading" ? 300 : 0, 500]
    const pauses = yield* Effect.replicateEffect(Random.nextBetween(shortest, longest), 8)
    const [hasJob, hasQueue, mcp] = yield* Effect.forEach([0.2, 0.5, 0.3], (share) =>
      Effect.map(Random.next, (_) => _ < share),
    )

    const agent = via === "codex client" ? "codex" : "claude-code"
    const rig = yield* Rig.make({ agent, script, bins, command: torpor, mcp: mcp || agent === "codex" })
    const driver = {
      daemon: () => Drivers.daemon(rig),
      editor: () => Drivers.editor(rig, torpor, 1),
      "two windows": () => Drivers.editor(rig, torpor, 2),
      program: () => Drivers.program(rig, torpor),
      "codex client": () => CodexDriver.make(rig, torpor),
    }[via]()
    const having = (role: Cast.Role) => Effect.map(Cast.of(rig.sandbox), (all) => all.filter((_) => _.role === role))
    let twins: ReadonlyArray<Cast.Member> = []
    // A scan is no single moment, so two agents count only if both are still alive after it.
    const watch = Effect.flatMap(having("agent"), (agents) =>
      Effect.map(
        Effect.filter(agents, ({ pid }) => Witness.isAlive(pid)),
        (alive) => (twins = holdOneSession(via, alive) ? alive : twins),
      ),
    )
    yield* Effect.forkScoped(Effect.repeat(watch, Schedule.spaced(60)))

    const said: Array<string> = []
    const acknowledged = new Set<string>()
    const say = (text: string) => Effect.ignore(driver.say(text, () => acknowledged.add(text)))
    const sayNext = Effect.suspend(() => {
      const text = `${hasJob && said.length === 1 ? "job" : "work"}-${said.length}.`
      said.push(text)
      return say(text)
    })

    if (isWarm) yield* sayNext
    const killing = yield* Effect.gen(function* () {
      if (moment !== "any") yield* Effect.timeoutOption(reaches(rig, moment), hasJob ? 3000 : 10_000)
      yield* Effect.sleep(delay)
      const [{ pid } = { pid: NaN }] = yield* eventually(having(victim), ({ length }) => length > 0)
      const at = Date.now()
      yield* Witness.kill(pid)
      yield* eventually(Witness.state(pid), (state) => state === "gone")
      yield* checkShown(rig, pid)
      return { pid, at }
    }).pipe(Effect.forkScoped)
    for (let step = 0; killing.pollUnsafe() === undefined; step++) {
      yield* Effect.replicateEffect(sayNext, hasQueue && driver.mayRepeat ? 2 : 1, { concurrency: 2 })
      yield* Effect.raceFirst(Effect.sleep(pauses[step % pauses.length] ?? 0), Fiber.await(killing))
    }
    const { pid, at } = yield* Fiber.join(killing)

    // The thread must come back by itself, once the survivors have left.
    let tries = 0
    let recovered = false
    const comeBack = Effect.gen(function* () {
      if (victim !== "daemon" && !victim.endsWith("proxy") && (yield* recoverCutClose(rig))) recovered = true
      yield* driver.say(`back-${tries++}`)
    })
    yield* Effect.retry(comeBack, Schedule.upTo(Schedule.spaced(200), { duration: 30_000 }))
    if (driver.mayRepeat) yield* Effect.andThen(Effect.forEach(said, say), driver.say("end"))

    yield* checkShown(rig, pid)
    assert.deepEqual(twins, [], "two agents held one session")
    const during = (yield* history(rig)).flatMap((_) => (_.type === "state" && _.at <= at ? _.state : [])).at(-1)
    return { during: during ?? "not yet loaded", recovered, turns: yield* judge(rig, said, acknowledged) }
  },
  Effect.timeout(120_000),
  Effect.scoped,
)
