/** One conversation in a terminal tab, one SIGKILL, and the verdict. A tab's messages are keys, which nothing acknowledges but the reply. */
import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import * as Transcript from "@torpor/adapters/agents/claude/Transcript"
import { withoutDialogs } from "@torpor/adapters/dialects/terminal/Check"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import type { Script } from "@torpor/adapters/testing/MockModel"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Pty from "../packages/cli/test/pty.ts"
import { amendState, EMPTY_PROMPT } from "../packages/cli/test/tmux.ts"
import * as Cast from "./Cast.ts"
import * as Rig from "./Rig.ts"
import { history, reaches, recoverCutClose } from "./Round.ts"

export interface Plan {
  readonly via: "terminal"
  readonly victim: "tab" | "sleeping tab" | "agent"
  readonly torpor: readonly [string, ...ReadonlyArray<string>]
}

/** Each message makes a tool write its name into a file, so that a tool that ran twice shows too. */
const script: Script = ({ prompt, toolResult }) => {
  const name = /[a-z]+-\d+\.$/.exec(prompt ?? "")?.[0]
  if (name === undefined) return { text: `Ran ${toolResult?.trim()}` }
  const work = name.startsWith("job") ? "nohup sleep 600 >/dev/null 2>&1 &" : "sleep 0.1;"
  return { shell: `${work} echo ${name} | tee -a ran` }
}

/** A user who resumes the conversation in a new tab when theirs has gone. */
const user = ({ client, env, sandbox }: Rig.Rig, torpor: Plan["torpor"]) => {
  let tab: Pty.Terminal | undefined
  const reopen = Effect.gen(function* () {
    const [thread] = (yield* client.list({})).threads
    const place = { folder: join(sandbox.home, ".claude"), cwd: sandbox.cwd, sessionId: thread?.nativeSessionId ?? "" }
    const resume = (yield* Transcript.lastMessage(place)) === null ? [] : ["--resume", place.sessionId]
    tab = Pty.open([...torpor, "claude", "--allowedTools", "Bash", ...resume], sandbox.cwd, env)
    yield* tab.sees(EMPTY_PROMPT)
    // At a first start, Claude Code itself drops an Enter that comes too early.
    yield* Effect.andThen(tab.type("x"), tab.sees(/^❯\sx/m))
    return yield* Effect.as(tab.type("\x7f"), tab)
  })
  const say = Effect.fnUntraced(function* (text: string) {
    const open = tab?.isOpen() ? tab : yield* reopen
    yield* open.type(text)
    // A refused wake is told on the screen. The user gives up on that tab.
    const refused = Effect.andThen(open.sees(/torpor: /), open.type("\x03")).pipe(
      Effect.andThen(open.exited),
      Effect.andThen(Effect.fail({ message: "the wake was refused" })),
    )
    const answered = Effect.all([
      open.sees(new RegExp(`^❯\\s${text}`, "m")),
      open.type("\r"),
      open.sees(new RegExp(`Ran ${text}`)),
    ])
    yield* Effect.raceFirst(answered, refused)
  })
  return { say, pid: () => tab?.pid, screen: () => tab?.screen() }
}

export const play = Effect.fnUntraced(
  function* ({ victim, torpor }: Plan) {
    const moment = yield* Random.choice(["loading", "busy", "busy", "idle", "unloading", "unloading"] as const)
    const delay = yield* Random.nextBetween(0, { loading: 300, busy: 400, idle: 100, unloading: 30 }[moment])
    const pause = yield* victim === "sleeping tab" ? Random.nextBetween(1500, 2500) : Random.nextBetween(300, 900)
    const [isWarm, hasJob, mcp] = yield* Effect.forEach([0.7, 0.2, 0.3], (share) =>
      Effect.map(Random.next, (_) => _ < share),
    )

    const rig = yield* Rig.make({ script, command: torpor, mcp })
    const { sandbox, model, client } = rig
    amendState(sandbox, withoutDialogs(sandbox.cwd))
    const tab = user(rig, torpor)
    const agents = () => Transcript.holders(join(sandbox.home, ".claude"))
    let twins: ReadonlyArray<unknown> = []
    const noteTwins = Effect.flatMap(Effect.sync(agents), (all) =>
      Effect.map(
        Effect.filter(all, ({ pid }) => Witness.isAlive(pid)),
        (alive) => (twins = new Set(alive.map((_) => _.sessionId)).size < alive.length ? alive : twins),
      ),
    )
    yield* Effect.forkScoped(Effect.repeat(noteTwins, Schedule.spaced(60)))

    const said: Array<string> = []
    const answered = new Set<string>()
    const sayNext = Effect.suspend(() => {
      const text = `${hasJob && said.length === 1 ? "job" : "work"}-${said.length}.`
      said.push(text)
      return Effect.map(tab.say(text), () => answered.add(text))
    })

    const target = Effect.map(Witness.sleepers(sandbox), (sleepers) => {
      if (victim === "agent") return agents()[0]?.pid
      return sleepers.includes(tab.pid() ?? 0) === (victim === "sleeping tab") ? tab.pid() : undefined
    })
    if (isWarm) yield* sayNext
    const killing = yield* Effect.gen(function* () {
      if (victim !== "sleeping tab") yield* Effect.timeoutOption(reaches(rig, moment), 10_000)
      yield* Effect.sleep(delay)
      const pid = (yield* eventually(target, (pid) => pid !== undefined)) ?? NaN
      const at = Date.now()
      yield* Effect.andThen(
        Witness.kill(pid),
        eventually(Witness.state(pid), (state) => state === "gone"),
      )
      return at
    }).pipe(Effect.forkScoped)
    while (killing.pollUnsafe() === undefined) {
      yield* Effect.ignore(sayNext)
      yield* Effect.raceFirst(Effect.sleep(pause), Fiber.await(killing))
    }
    const at = yield* Fiber.join(killing)

    let recovered = false
    const comeBack = Effect.gen(function* () {
      if (victim === "agent" && (yield* recoverCutClose(rig))) recovered = true
      yield* Effect.timeoutOrElse(sayNext, { duration: 60_000, orElse: () => Effect.die(`no reply:\n${tab.screen()}`) })
    })
    yield* Effect.retry(comeBack, Schedule.upTo(Schedule.spaced(200), { duration: 30_000 }))

    const ledger = join(sandbox.cwd, "ran")
    const ran = existsSync(ledger) ? readFileSync(ledger, "utf8").split("\n") : []
    const remembered = (yield* model.requests).findLast(({ side }) => !side)?.userTexts.join("\n") ?? ""
    for (const text of said) {
      const runs = ran.filter((line) => line === text).length
      assert.ok(runs <= 1 && (yield* model.runs(text)) <= 1, `${text} ran twice`)
      if (answered.has(text)) assert.ok(runs === 1 && remembered.includes(text), `the conversation has lost ${text}`)
    }
    const jobs = (yield* Cast.of(sandbox)).filter(({ words }) => words.startsWith("sleep 600"))
    assert.ok(jobs.length >= [...answered].filter((text) => text.startsWith("job")).length, "a job was killed")
    assert.deepEqual(twins, [], "two agents held one session")
    const sessions = (yield* client.list({})).threads.map(({ nativeSessionId }) => nativeSessionId)
    assert.equal(new Set(sessions).size, sessions.length, "a session has two threads")

    const during = (yield* history(rig)).flatMap((_) => (_.type === "state" && _.at <= at ? _.state : [])).at(-1)
    const turns = said.map((text) => (answered.has(text) ? "completed" : "not answered in its tab"))
    return { during: during ?? "not yet loaded", recovered, turns }
  },
  Effect.timeout(120_000),
  Effect.scoped,
)
