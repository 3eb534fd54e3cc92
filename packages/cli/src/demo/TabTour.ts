/** The demo's first scene: `torpor claude` in a terminal that the demo types into and reads. */
import { readFileSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Num from "effect/Number"
import * as Schedule from "effect/Schedule"
import { withoutDialogs } from "@torpor/adapters/dialects/terminal/Check"
import * as Prompt from "@torpor/adapters/dialects/terminal/Prompt"
import * as Screen from "@torpor/adapters/dialects/terminal/Screen"
import type { MockModel } from "@torpor/adapters/testing/MockModel"
import type { Sandbox } from "@torpor/adapters/testing/Sandbox"
import * as Client from "@torpor/core/client/Client"
import * as ConfigEdit from "@torpor/core/config/ConfigEdit"
import * as Home from "@torpor/core/config/Home"
import { unavailable } from "@torpor/core/model/TorporError"
import { members } from "@torpor/core/process/Census"
import * as Platform from "@torpor/core/process/Platform"
import { ProcessTable } from "@torpor/core/process/ProcessTable"
import * as ProcessTree from "@torpor/core/process/ProcessTree"
import * as Pty from "@torpor/core/process/Pty"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import type * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"
import { heading, IDLE_MS, lines } from "./Tour.ts"

export interface Stage {
  /** The path of Claude Code. */
  readonly claude: string
  readonly sandbox: Sandbox
  readonly model: MockModel
}

const SIZE = { columns: 80, rows: 24 }
const QUESTION = "Which code word did I give you?"
const [WHO_ARE_YOU, A_TERMINAL] = ["\x1b[c", "\x1b[?62c"]

const { bold, dim } = Text.styles(process.stdout)

const until = <E>(what: string, holds: Effect.Effect<unknown, E>) =>
  Effect.repeat(holds, { until: Boolean, schedule: Schedule.spaced(5) }).pipe(
    Effect.timeoutOrElse({ duration: 30_000, orElse: () => unavailable(`The tab did not ${what}.`) }),
  )

/** Starts `torpor claude`, with a Torpor home of its own. It unloads nothing yet. */
const openTab = Effect.fnUntraced(function* ({ claude, sandbox }: Stage) {
  const home = Home.make(join(sandbox.home, "tab"))
  yield* ConfigEdit.set(home.configFile, ["agents", "claude-code", "command"], [claude])
  yield* ConfigEdit.set(home.configFile, ["executionConnections", "idleUnload"], {
    mode: "observe",
    idleTimeoutMs: IDLE_MS,
  })
  const state = join(sandbox.home, ".claude.json")
  writeFileSync(state, JSON.stringify({ ...JSON.parse(readFileSync(state, "utf8")), ...withoutDialogs(sandbox.cwd) }))

  const tree = yield* ProcessTree.make(yield* ProcessTable)
  yield* Effect.addFinalizer(() => Effect.ignore(tree.end("agents", "helpers", "jobs"), { log: "Debug" }))
  const screen = Screen.make(SIZE, () => {})
  const pty: Pty.Pty = yield* Pty.spawn({
    command: [process.execPath, resolve(process.argv[1] ?? ""), "claude"],
    cwd: sandbox.cwd,
    env: { ...sandbox.env, ...home.env, TMPDIR: sandbox.home, TERM: "xterm-256color", LANG: "C.UTF-8" },
    tree,
    size: SIZE,
    onOutput: (bytes) => {
      screen.write(bytes)
      if (bytes.includes(WHO_ARE_YOU)) pty.write(Buffer.from(A_TERMINAL))
    },
  })
  return { home, tree, screen, type: (text: string) => pty.write(Buffer.from(text)) }
})

export const run: (stage: Stage) => Effect.Effect<void, Output.Failure> = Effect.fnUntraced(
  function* (stage: Stage) {
    const table = yield* ProcessTable
    const { home, tree, screen, type } = yield* openTab(stage)
    const client = yield* Client.make({ home })
    const threads = Effect.map(client.list({}), (list) => list.threads)
    const conversation = () => screen.view().rows.filter((row) => /^[❯●⏺]\s\S/.test(row))
    const shows = (text: string) =>
      until(
        `show "${text}"`,
        Effect.sync(() => screen.view().rows.join().includes(text)),
      )
    const show = (rows: ReadonlyArray<string>) => lines(...rows.map((row) => `${dim("│")} ${Text.line(row)}`))

    /** The private memory of the tab's processes, Torpor's own included. */
    const weigh = Effect.gen(function* () {
      const own = members(yield* tree.census).map(({ pid }) => pid)
      const pids = new Set([...own, ...(yield* threads).flatMap((thread) => thread.pids)])
      const each = yield* Effect.forEach(pids, (pid) => table.memory({ pid, start: 0 }))
      const mebibytes = Num.sumAll(each.map(({ anonymous }) => anonymous)) / 2 ** 20
      return `${mebibytes.toFixed(1)} MiB`.padStart(9)
    })

    yield* heading("A terminal tab, after alias claude='torpor claude'")
    yield* until(
      "show its prompt",
      Effect.sync(() => Prompt.read(screen.view())?.permissionMode),
    )
    type("The code word is plover.")
    yield* shows("plover")
    type("\r")
    yield* until(
      "answer",
      Effect.sync(() => conversation().length >= 2 && screen.state() !== "working"),
    )
    const before = conversation()
    yield* show(before)
    yield* lines(`loaded  ${bold(yield* weigh)}`)

    yield* ConfigEdit.set(home.configFile, ["executionConnections", "idleUnload", "mode"], "enforce")
    const isShell = Effect.map(tree.census, (census) => members(census).some(({ name }) => name === "dd"))
    yield* until("fall asleep", isShell)
    const isSame = conversation().join() === before.join()
    yield* lines(
      `asleep  ${bold(yield* weigh)}  ${dim(`Claude Code has exited, and the screen ${isSame ? "stays" : "has changed"}`)}`,
    )

    const typedAt = yield* Clock.currentTimeMillis
    type(QUESTION)
    yield* shows(QUESTION)
    const waited = (yield* Clock.currentTimeMillis) - typedAt
    type("\r")
    yield* until(
      "answer",
      Effect.sync(() => conversation().length >= 4),
    )
    yield* show(conversation().slice(2))
    const runs = yield* stage.model.runs(QUESTION)
    yield* lines(
      `awake   ${dim(`the keys showed after ${waited} ms · the message ran ${runs === 1 ? "once" : `${runs} times`}`)}`,
    )
  },
  Effect.scoped,
  Effect.provide([Platform.layer, NodeFileSystem.layer]),
  Effect.catchTag(["AdapterError", "ProcessError"], ({ message }) => unavailable(`The tab failed: ${message}.`)),
)
