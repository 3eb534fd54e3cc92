/** Every call and command of each way into Torpor, as something to time on one thread. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Rec from "effect/Record"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Promises from "@torpor/adapters/Promises"
import * as Torpor from "@torpor/adapters/Torpor"
import { Host } from "@torpor/core/host/Host"
import * as Follow from "@torpor/core/protocol/Follow"
import { type Api, makeApi, type Params } from "@torpor/core/protocol/Protocol"
import { proxy } from "./Editors.ts"
import type * as Race from "./Race.ts"
import * as Site from "./Site.ts"

/** Each finds its thread loaded, and leaves it so. */
export type Call = Pick<Race.Subject, "before" | "after"> & { readonly run: Race.Step }

export interface Surface {
  /** Runs a turn, and allows its tool calls. */
  readonly ask: (text: string) => Race.Step
  readonly calls: Record<string, Call>
}

export type Open = (site: Site.Site, agent: string) => Effect.Effect<Surface, unknown, Scope.Scope>

const thread = "main"
const plain = (steps: Record<string, Race.Step>) => Rec.map(steps, (run): Call => ({ run }))

/** An agent may do errands of its own for a moment after a turn, and the unload is then refused. */
const patiently = (unload: Race.Step) =>
  Effect.retry(Effect.sandbox(unload), { times: 50, schedule: Schedule.spaced(200) })

const turns = (ask: Surface["ask"], unload: Race.Step): Record<string, Call> => ({
  "warm turn": { run: ask("hello") },
  "turn with a tool call": { run: ask("run: touch file") },
  unload: { run: patiently(unload), after: ask("hello") },
  wake: { before: patiently(unload), run: ask("hello") },
})

const ofApi = Effect.fnUntraced(function* (
  api: Api,
  turn: (params: Params<"send">) => Race.Step,
  { sandbox: { cwd } }: Site.Site,
  agent: string,
) {
  const { id } = yield* api.start({ name: thread, agent, cwd })
  const ask = (content: string) => turn({ thread, content, approve: "all" })
  const [create, remove] = [api.start({ name: "other", agent, cwd }), api.remove({ thread: "other" })]
  const calls = {
    ...turns(ask, api.unload({ thread })),
    ...plain({
      get: api.get({ thread }),
      "list, 30": api.list({ limit: 30 }),
      "list, all": api.list({}),
      "read, 1 turn": api.read({ thread, turns: 1 }),
      "read, all": Stream.runDrain(Follow.history(api, { thread })),
      receipts: api.receipts({ thread }),
      set: api.set({ thread, settings: {} }),
      pin: api.pin({ thread, pinned: false }),
      cancel: api.cancel({ thread }),
      recover: api.recover({ thread }),
      inspect: api.inspect({ threads: [id] }),
    }),
    start: { run: create, after: remove },
    remove: { before: create, run: remove },
  }
  return { ask, calls }
})

/** A host in this process. */
export const layers: Open = Effect.fnUntraced(function* (site, agent) {
  const layer = Torpor.layer({ home: site.home, env: site.env }).pipe(
    Layer.provide(Layer.succeed(References.MinimumLogLevel, "Warn")),
  )
  const host = Context.get(yield* Layer.build(Layer.fresh(layer)), Host)
  return yield* ofApi(host, (params) => Follow.ask(host, params), site, agent)
})

/** A client of the daemon. */
export const promises: Open = Effect.fnUntraced(function* (site, agent) {
  const connect = () => Promises.connect({ home: site.home, env: site.env, command: Site.torpor() })
  const client = yield* Effect.acquireDisposable(Effect.promise(connect))
  const methods: Promises.Methods = client
  const api = makeApi((method, params) => Effect.promise(() => methods[method](params)))
  return yield* ofApi(api, (params) => Effect.promise(() => client.ask(params)), site, agent)
})

export const cli: Open = (site, agent) => {
  const run = (line: string, ...rest: Site.Command) => site.run(Site.torpor(...line.split(" "), ...rest))
  const ask = (text: string) => run(`send -t ${thread} --agent ${agent} --approve all`, text)
  const lines = [
    ...["why", "read", "read -n 1", "receipts", "set --permission-mode default", "unpin", "cancel", "recover"].map(
      (line) => `${line} ${thread}`,
    ),
    ...["ps", "ps --all", "ps --json", "config", "config set mode off", "completions bash", "--version"],
    `doctor ${agent}`,
  ]
  const calls = {
    ...turns(ask, run(`unload ${thread}`)),
    ...plain(Rec.fromIterableWith(lines, (line) => [line, run(line)])),
    rm: { before: run(`send -t other --agent ${agent} hello`), run: run("rm other") },
    stop: { run: run("stop"), after: ask("hello") },
  }
  return Effect.succeed({ ask, calls })
}

export const editor: Open = Effect.fnUntraced(function* (site) {
  const client = yield* site.editor(proxy("10m"))
  const { cwd } = site.sandbox
  const sessionId = yield* client.open(cwd)
  const ask = (text: string) => client.turn(sessionId, text, () => {})
  const unload = site.run(Site.torpor("unload", sessionId))
  const load = client.request("session/load", { sessionId, cwd, mcpServers: [] })
  const calls = {
    ...turns(ask, unload),
    "session/load, unloaded": { before: patiently(unload), run: load, after: ask("hello") },
    ...plain({
      "session/list": client.request("session/list", { cwd }),
      "session/set_mode": client.request("session/set_mode", { sessionId, modeId: "default" }),
      "session/new and close": Effect.flatMap(client.open(cwd), (id) =>
        client.request("session/close", { sessionId: id }),
      ),
    }),
  }
  return { ask, calls }
})
