import { once } from "node:events"
import { tmpdir } from "node:os"
import { text } from "node:stream/consumers"
import { realpathSync } from "node:fs"
import spawn from "cross-spawn"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Torpor from "@torpor/adapters/Torpor"
import * as Files from "@torpor/adapters/files/Files"
import * as Program from "@torpor/adapters/files/Program"
import { unknownAgent } from "@torpor/core/adapter/Adapter"
import * as ConfigFile from "@torpor/core/config/ConfigFile"
import * as Home from "@torpor/core/config/Home"
import { Host } from "@torpor/core/host/Host"
import { ProcessTable } from "@torpor/core/process/ProcessTable"
import * as SelfTest from "@torpor/core/process/SelfTest"
import * as Pty from "@torpor/core/process/Pty"
import * as Client from "@torpor/core/client/Client"
import { invalid } from "@torpor/core/model/TorporError"
import * as Environment from "@torpor/core/thread/Environment"
import { type Handler, OFF_NOTICE } from "../Connect.ts"
import * as Format from "../terminal/Format.ts"
import * as Output from "../terminal/Output.ts"
import * as Text from "../terminal/Text.ts"
import { effective } from "./Configure.ts"

interface Check {
  readonly name: string
  readonly status: "ok" | "warning" | "failed" | "absent"
  readonly detail: string
  readonly version?: string | undefined
  readonly path?: string
}

type Finding = Pick<Check, "status" | "detail">

const { dim, green, red, yellow } = Text.styles(process.stdout)
const marks = { ok: green("✓"), warning: yellow("!"), failed: red("✗"), absent: dim("-") }

const finding = (status: Check["status"], detail: string): Finding => ({ status, detail })
const orFailed = Effect.catch(({ message }: { readonly message: string }) => Effect.succeed(finding("failed", message)))

export const versionOf = (program: string, env: NodeJS.ProcessEnv): Effect.Effect<string | undefined> =>
  Effect.tryPromise(async (signal) => {
    // On Windows, cross-spawn also runs a script.
    const child = spawn(program, ["--version"], {
      env,
      signal,
      stdio: ["ignore", "pipe", "ignore"],
      killSignal: "SIGKILL",
    })
    const [said, [code]] = await Promise.all([child.stdout && text(child.stdout), once(child, "close")])
    return code === 0 ? /\d+\.\d+\.\d+[\w.-]*/.exec(said ?? "")?.[0] : undefined
  }).pipe(
    Effect.timeout(10_000),
    Effect.orElseSucceed(() => undefined),
  )

/** The self-test, whatever is remembered of it. */
const platform = Effect.gen(function* () {
  const failure = yield* SelfTest.check(yield* ProcessTable)
  if (failure === undefined)
    return finding("ok", `${process.platform}, Node ${process.versions.node}: the self-test passes`)
  yield* SelfTest.forget(Home.fromEnv().selfTestFile)
  return finding("failed", failure)
})

const store = Effect.gen(function* () {
  const client = yield* Client.make()
  const { totals } = yield* client.list({ limit: 0 })
  const pid = yield* client.daemonPid
  if (pid !== undefined) yield* client.inspect({ threads: [] })
  const daemon = pid === undefined ? "no daemon" : `daemon ${pid} answers`
  return finding("ok", `${Home.fromEnv().storeFile}: ${Format.count(totals.threads, "thread")}, ${daemon}`)
}).pipe(Effect.scoped, orFailed)

/** Opens a session, probes it and closes it. No message is sent, so no model is asked. */
const tryOut = Effect.fnUntraced(
  function* (agent: string, cwd: string) {
    const host = yield* Host
    const { id: thread } = yield* host.start({ agent, cwd, another: true })
    yield* Effect.addFinalizer(() => Effect.ignore(host.unload({ thread, force: true })))
    yield* Effect.scoped(host.wake({ thread, cause: "torpor doctor" }))
    const { blockers } = yield* host.get({ thread })
    const doubt = blockers.find(({ kind }) => kind === "unknown" || kind === "not-allowlisted")
    if (doubt) return finding("warning", `runs, but is not unloaded by itself: ${doubt.detail}`)
    yield* Effect.retry(
      Effect.tapError(host.unload({ thread }), () => Effect.sleep(200)),
      { times: 10 },
    )
    return finding("ok", "its probe works, and its exit was proven")
  },
  Effect.scoped,
  Effect.catch(({ reason, message }) =>
    Effect.succeed(finding("failed", "detail" in reason ? reason.detail : message)),
  ),
)

/** `torpor claude` in a terminal relies on signals of the UI, which no other check sees. */
const terminal = Effect.fnUntraced(function* (program: string, scratch: string) {
  const problem = Pty.whyUnavailable()
  if (problem !== undefined) return finding("warning", `${problem}, so \`torpor claude\` unloads no terminal tab`)
  const Check = yield* Effect.promise(() => import("@torpor/adapters/dialects/terminal/Check"))
  return yield* Effect.match(Check.run({ program, path: process.env.PATH ?? "", scratch: realpathSync(scratch) }), {
    onSuccess: () => finding("ok", "`torpor claude` can read this version's screen and state, and close it"),
    onFailure: ({ message }) => finding("warning", `\`torpor claude\` may not unload this version: ${message}`),
  })
})

export const doctor: Handler<{ agents: ReadonlyArray<string>; json: boolean }> = Effect.fnUntraced(function* (input) {
  const { configFile } = Home.fromEnv()
  const { values, problem } = yield* ConfigFile.read(configFile)
  const { agents } = effective(values)
  const { mode } = values.executionConnections.idleUnload
  const stranger = input.agents.find((name) => !Object.hasOwn(agents, name))
  if (stranger !== undefined) return yield* unknownAgent(stranger, Object.keys(agents))

  const names = input.agents.length > 0 ? input.agents : Object.keys(agents)
  const column = Math.max(8, ...names.map(Text.width))
  const checks: Array<Check> = []
  const report = (check: Check) => {
    checks.push(check)
    const detail = Text.line(`${check.version ? `${check.version}: ` : ""}${check.detail}`)
    const line = `${Text.line(check.name).padEnd(column)}  ${detail}`
    return input.json
      ? Effect.void
      : Output.print(`${marks[check.status]} ${check.status === "absent" ? dim(line) : line}`)
  }

  const scratch = yield* Effect.mapError(Files.scratchIn(tmpdir()), (_) => invalid(_.message))
  const config = problem
    ? finding(problem.fatal ? "failed" : "warning", problem.message)
    : mode === "off"
      ? finding("warning", OFF_NOTICE)
      : finding("ok", `${configFile}: mode ${mode}`)

  yield* Effect.gen(function* () {
    yield* report({ name: "config", ...config })
    yield* report({ name: "store", ...(yield* store) })
    yield* report({ name: "platform", ...(yield* platform) })
    for (const name of names) {
      const [program = ""] = agents[name]?.command ?? []
      const path = Program.locate(program, Environment.ofProcess(), scratch)
      if (path === undefined)
        yield* report({ name, ...finding("absent", `not found: ${program || "it has no command"}`) })
      else
        yield* report({ name, path, version: yield* versionOf(path, process.env), ...(yield* tryOut(name, scratch)) })
      if (name === "claude-code" && path !== undefined)
        yield* report({ name: "terminal", ...(yield* terminal(path, scratch)) })
    }
  }).pipe(
    Effect.provide(Torpor.layer({ home: scratch, config: values })),
    Effect.provideService(References.MinimumLogLevel, "None"),
  )

  if (input.json) yield* Output.json(checks)
  const failed = checks.filter(({ status }) => status === "failed" || (status === "absent" && input.agents.length > 0))
  if (failed.length > 0) return yield* invalid(`Not in order: ${failed.map(({ name }) => name).join(", ")}.`)
  if (checks.every(({ path }) => path === undefined)) {
    return yield* invalid("No agent was found. Install one, or give its command in the config file.")
  }
})
