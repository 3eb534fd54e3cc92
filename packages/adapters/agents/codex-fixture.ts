import { existsSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Linux from "@torpor/core/process/Linux"
import * as ProcessTree from "@torpor/core/process/ProcessTree"
import * as Identity from "../src/agents/codex/Identity.ts"
import * as Rollout from "../src/agents/codex/Rollout.ts"
import { page } from "../src/dialects/app-server/Wire.ts"
import * as LiveHost from "../src/testing/LiveHost.ts"
import * as RpcAgent from "../src/wire/RpcAgent.ts"
import { bins } from "./support.ts"

const hello = { clientInfo: { name: "plain", version: "1" }, capabilities: { experimentalApi: true } }

const Hook = Schema.Struct({ key: Schema.String, currentHash: Schema.String })
const Hooks = page(Schema.Struct({ hooks: Schema.Array(Hook) }))

export const codex = Effect.fnUntraced(function* (options: Partial<LiveHost.Options> = {}) {
  const live = yield* LiveHost.make({ agent: "codex", bins, ...options })
  const home = Identity.home(live.sandbox.env, live.sandbox.cwd)
  const edit = (file: string, change: (text: string) => string) =>
    writeFileSync(file, change(readFileSync(file, "utf8")))
  const editConfig = (change: (text: string) => string) => edit(join(home, "config.toml"), change)
  /** Starts a Codex that the host knows nothing of. */
  const spawnPlain = Effect.gen(function* () {
    const tree = yield* ProcessTree.make(Linux.make())
    const quiet = { onIncoming: () => {}, onBadLine: () => {}, onEnd: () => {} }
    const agent = yield* RpcAgent.spawn({ command: ["codex", "app-server"], ...live.sandbox, tree, ...quiet })
    yield* agent.request("initialize", hello, Schema.Unknown)
    return { ...agent, end: Effect.andThen(agent.process.close.transport, agent.process.exit) }
  })
  const plainCodex = Effect.fnUntraced(function* <A>(method: string, params: object, result: Schema.Decoder<A>) {
    const agent = yield* spawnPlain
    const answer = yield* agent.request(method, params, result)
    yield* agent.end
    return answer
  })
  const addConfig = (...lines: Array<string>) => editConfig((text) => `${text}${lines.join("\n")}\n`)
  return {
    ...live,
    home,
    editConfig,
    addConfig,
    enable: (feature: string) => editConfig((text) => text.replace("features = {", `features = { ${feature},`)),
    plainCodex,
    /** Adds a hook, given as TOML, and trusts it. */
    addHook: Effect.fnUntraced(function* (event: string, hook: string) {
      addConfig(`hooks.${event} = [{ hooks = [${hook}] }]`)
      const { data } = yield* plainCodex("hooks/list", { cwds: [live.sandbox.cwd] }, Hooks)
      const { key, currentHash } = data[0]!.hooks[0]!
      addConfig(`hooks.state."${key}".trusted_hash = "${currentHash}"`)
    }),
    /** Ages a rollout, and has plain Codex compress it. */
    compress: Effect.fnUntraced(function* (rollout: string) {
      utimesSync(rollout, new Date("2020-01-01"), new Date("2020-01-01"))
      // Codex skips the work for a while after it has last done it.
      rmSync(join(home, ".tmp", "rollout-compression.lock"), { force: true })
      const agent = yield* spawnPlain
      yield* agent.request("rollout/compress", undefined, Schema.Unknown)
      yield* LiveHost.eventually(
        Effect.sync(() => existsSync(rollout)),
        (isThere) => !isThere,
      )
      yield* agent.end
    }),
    inWorkspace: (name: string) => join(live.sandbox.cwd, name),
    rolloutOf: (chat: LiveHost.LiveThread) =>
      Effect.flatMap(chat.view, ({ nativeSessionId }) => Rollout.find(home, nativeSessionId!)),
  }
})

export const mode = (permissionMode: string) => ({ settings: { permissionMode } })
export const tool = (name: string, input: object) => `tool: ${name} ${JSON.stringify(input)}`
export const updates = (chat: LiveHost.LiveThread, kind: string) =>
  Effect.map(chat.events, (events) =>
    events.flatMap((event) => (event.type === "update" && event.update.sessionUpdate === kind ? [event.update] : [])),
  )
export const notes = (chat: LiveHost.LiveThread) =>
  Effect.map(chat.events, (events) => events.flatMap((event) => (event.type === "note" ? [event.text] : [])))
export const requests = (chat: LiveHost.LiveThread) =>
  Effect.map(chat.events, (events) => events.flatMap((event) => (event.type === "request" ? [event.request] : [])))
