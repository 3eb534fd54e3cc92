/** The demo's story. Every figure and every claim in it is read from the host or the model as it goes. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as MockModel from "@torpor/adapters/testing/MockModel"
import * as ConfigEdit from "@torpor/core/config/ConfigEdit"
import { Host } from "@torpor/core/host/Host"
import type { ThreadView } from "@torpor/core/model/View"
import * as Follow from "@torpor/core/protocol/Follow"
import { replyText } from "@torpor/core/model/Event"
import { parts } from "@torpor/core/model/Receipt"
import * as TorporError from "@torpor/core/model/TorporError"
import * as Format from "../terminal/Format.ts"
import * as Output from "../terminal/Output.ts"
import * as Overview from "../terminal/Overview.ts"
import * as Text from "../terminal/Text.ts"

export interface Stage {
  readonly agent: string
  readonly cwd: string
  readonly configFile: string
  readonly model: MockModel.MockModel
  /** The message that has the agent start a job. */
  readonly build: string
}

export const IDLE_MS = 1000
const BAR = 16
const QUESTION = "What was the code word?"

const chats = {
  api: "The code word is heron.",
  docs: "Proofread the README.",
  tests: "Which test is slowest?",
}

/** The model has no memory: it can answer only from the history that the agent sends it. */
export const script: MockModel.Script = (request) => {
  if (request.prompt?.startsWith("The code word")) return { text: "Noted." }
  if (!/code word.*\?$/.test(request.prompt ?? "")) return MockModel.steered(request)
  const word = /code word is (\w+)/.exec(request.userTexts.join("\n"))?.[1]
  return { text: word === undefined ? "You never told me one." : `It was ${word}.` }
}

const { bold, cyan, dim, green, red } = Text.styles(process.stdout)

export const heading = (text: string): Effect.Effect<void, Output.Failure> => Output.print("", bold(text))
export const lines = (...all: ReadonlyArray<string>): Effect.Effect<void, Output.Failure> =>
  Output.print(...all.map((line) => `   ${line}`))

export const run: (stage: Stage) => Effect.Effect<void, Output.Failure, Host | FileSystem | Scope.Scope> =
  Effect.fnUntraced(function* ({ agent, cwd, configFile, model, build }) {
    const host = yield* Host
    const openings = { ...chats, build }
    const names = Object.keys(openings)
    const totals = Effect.map(host.list({ limit: 0 }), (_) => _.totals)

    const row = Effect.fnUntraced(function* (thread: ThreadView, fullBytes: number) {
      const receipt = (yield* host.receipts({ thread: thread.id })).at(-1)
      const start = `${thread.name.padEnd(6)} ${Overview.state(thread)}${" ".repeat(Math.max(0, 9 - thread.state.length))}`
      if (receipt) return `${start} ${parts.map((_) => `${receipt[_] ? green("✓") : red("✗")} ${_}`).join("  ")}`
      const bar = "█".repeat(Math.ceil((thread.memoryBytes / fullBytes) * BAR)).padEnd(BAR)
      const [blocker] = thread.blockers
      const note = blocker ? dim(`  ${Text.clip(Text.line(`${blocker.kind}: ${blocker.detail}`), 34)}`) : ""
      return `${start} ${cyan(bar)} ${Format.bytes(thread.memoryBytes).padStart(7)}${note}`
    })
    const board = Effect.fnUntraced(function* () {
      const list = yield* host.list({})
      const threads = names.flatMap((name) => list.threads.filter((thread) => thread.name === name))
      const fullBytes = Math.max(1, ...threads.map(({ memoryBytes }) => memoryBytes))
      yield* lines(...(yield* Effect.forEach(threads, (thread) => row(thread, fullBytes))))
      return list.totals
    })
    const weight = (sum: { memoryBytes: number; processes: number }) =>
      `${Format.bytes(sum.memoryBytes)} in ${Format.count(sum.processes, "process")}`

    // The demo's own job is the one that it may end.
    const end = (thread: string) => Effect.ignore(host.unload({ thread, killJobs: true, force: true }))
    yield* Effect.addFinalizer(() =>
      Effect.forEach(names, (thread) => Effect.andThen(end(thread), end(thread)), { concurrency: "unbounded" }),
    )

    yield* heading("1. Four conversations of `torpor send`. One starts a background job.")
    const open = ([thread, content]: [string, string]) =>
      Effect.andThen(host.start({ name: thread, agent, cwd }), Follow.ask(host, { thread, content, approve: "all" }))
    yield* Effect.forEach(Object.entries(openings), open, { concurrency: "unbounded" })
    const before = yield* board()
    yield* lines(bold(weight(before)))

    yield* heading("2. Unloading is turned on. The idle ones go, each with a receipt.")
    yield* ConfigEdit.set(configFile, ["executionConnections", "idleUnload", "mode"], "enforce")
    yield* totals.pipe(
      Effect.repeat({ until: ({ connections }) => connections <= 1, schedule: Schedule.spaced(100) }),
      Effect.timeoutOrElse({
        duration: 30_000,
        orElse: () =>
          Effect.andThen(
            board(),
            TorporError.make({ _tag: "Unavailable", detail: "The idle threads did not unload." }),
          ),
      }),
    )
    const after = yield* board()
    yield* lines(
      `${bold(weight(after))}, ${Math.round(100 * (1 - after.memoryBytes / before.memoryBytes))}% less ${dim("(the last one now bears the shared pages)")}`,
    )

    yield* heading("3. Reading wakes nothing.")
    const history = yield* Stream.runCollect(Follow.history(host, { thread: "api" }))
    const asleep = yield* host.get({ thread: "api" })
    const said = history.flatMap((event) => (event.type === "message" ? event.content.map(({ text }) => text) : []))
    yield* lines(
      `api > ${said.join(" ")}`,
      dim(
        `${Format.count(history.length, "event")} read · still ${asleep.state} · ${Format.count(asleep.pids.length, "process")}`,
      ),
    )

    yield* heading("4. The next message resumes the same conversation.")
    yield* lines(`api > ${QUESTION}`)
    const sentAt = yield* Clock.currentTimeMillis
    const events = yield* Stream.runCollect(Follow.turn(host, yield* host.send({ thread: "api", content: QUESTION })))
    const firstTextAt = events.find((event) => replyText(event) !== "")?.at ?? NaN
    const isSame = (yield* host.get({ thread: "api" })).nativeSessionId === asleep.nativeSessionId
    const runs = yield* model.runs(QUESTION)
    const facts = [
      `first text after ${Math.round(firstTextAt - sentAt)} ms`,
      `${isSame ? "same" : "another"} session`,
      `the message ran ${runs === 1 ? "once" : `${runs} times`}`,
    ]
    yield* lines(`api < ${green(Text.line(events.map(replyText).join("")))}`, dim(facts.join(" · ")))
  })
