/** `torpor claude` in a terminal, beside plain Claude Code. */
import { writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { withoutDialogs } from "@torpor/adapters/dialects/terminal/Check"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Pty from "../packages/cli/test/pty.ts"
import { amendState, EMPTY_PROMPT } from "../packages/cli/test/tmux.ts"
import * as Benchmark from "./Benchmark.ts"
import * as Race from "./Race.ts"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"
import * as Usage from "./Usage.ts"

const TABS = 10
const PLAIN = { name: "claude", command: ["claude"] }
const OURS = { name: "torpor claude", command: Site.torpor("claude") }
const ECHO = /^❯\sx/m

const prepare = ({ sandbox, home }: Site.Site, idleTimeoutMs: number) => {
  amendState(sandbox, withoutDialogs(sandbox.cwd))
  writeFileSync(
    home.configFile,
    JSON.stringify({ executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs } } }),
  )
}

const open = ({ sandbox, env }: Site.Site, command: Site.Command) => Pty.open(command, sandbox.cwd, env)

const converse = Effect.fnUntraced(function* (site: Site.Site, command: Site.Command) {
  const tab = open(site, command)
  yield* Effect.all([
    tab.sees(EMPTY_PROMPT),
    tab.type("hello"),
    tab.sees(/^❯\shello/m),
    tab.type("\r"),
    tab.sees(/· done/),
  ])
  return tab
}, Effect.orDie)

/** A sleeping tab is a shell and `dd`. */
const asleep = ({ sandbox }: Site.Site, count: number) =>
  eventually(Witness.sleepers(sandbox), ({ length }) => length === 2 * count)

const fill = (site: Site.Site, command: Site.Command) => {
  prepare(site, 2000)
  return Effect.replicateEffect(converse(site, command), TABS)
}

export const memory: Benchmark.Benchmark = Benchmark.memory(
  `${TABS} idle terminal tabs`,
  Row.atMost(5),
  { name: PLAIN.name, fill: (site) => fill(site, PLAIN.command) },
  { name: OURS.name, fill: (site) => Effect.andThen(fill(site, OURS.command), asleep(site, TABS)) },
)

const erase = (tab: Pty.Terminal) => Effect.andThen(tab.type("\x7f"), tab.sees(EMPTY_PROMPT))

const loaded = Effect.fnUntraced(function* ({ name, command }: { name: string; command: Site.Command }) {
  const site = yield* Site.make()
  prepare(site, 600_000)
  const tab = yield* converse(site, command)
  yield* Usage.quiet(site.sandbox)
  return {
    name,
    sandbox: site.sandbox,
    run: (mark) => (tab.atNextOutput(mark), Effect.andThen(tab.type("x"), tab.sees(ECHO))),
    after: Effect.andThen(erase(tab), Effect.sleep(40)),
  } satisfies Race.Subject
})

/** Usable means that it echoes a key, which is typed as soon as its prompt shows. */
const resumed = Effect.gen(function* () {
  const site = yield* Site.make()
  prepare(site, 600_000)
  const id = crypto.randomUUID()
  let tab = yield* converse(site, ["claude", "--session-id", id])
  const quit = Effect.suspend(() => Effect.all([tab.type("\x04\x04"), tab.exited, Usage.quiet(site.sandbox)]))
  yield* quit
  return {
    name: "claude --resume",
    sandbox: site.sandbox,
    run: () => {
      tab = open(site, ["claude", "--resume", id])
      return Effect.all([tab.sees(EMPTY_PROMPT), tab.type("x"), tab.sees(ECHO)])
    },
    after: Effect.suspend(() => Effect.all([tab.sees(/You said: hello/), erase(tab), quit])),
  } satisfies Race.Subject
})

const woken = Effect.gen(function* () {
  const site = yield* Site.make()
  prepare(site, 500)
  const tab = yield* converse(site, OURS.command)
  yield* asleep(site, 1)
  return {
    name: OURS.name,
    sandbox: site.sandbox,
    run: () => Effect.andThen(tab.type("x"), tab.sees(ECHO)),
    after: Effect.all([tab.sees(/You said: hello/), erase(tab), asleep(site, 1)]),
  } satisfies Race.Subject
})

export const keys: Benchmark.Benchmark = Effect.gen(function* () {
  const echo = yield* Race.run(
    { rounds: 101, warmUp: 10 },
    { baseline: yield* loaded(PLAIN), torpor: yield* loaded(OURS) },
  )
  const wake = yield* Race.run({ rounds: 11, warmUp: 2 }, { baseline: yield* resumed, torpor: yield* woken })
  return [
    { measure: "A key's echo in a loaded tab", unit: "ms", ...echo, target: Row.plus(3) },
    { measure: "A key's echo in a sleeping tab", unit: "ms", ...wake, target: Row.times(2) },
  ]
})
