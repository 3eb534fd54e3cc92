/** `torpor acp` around claude-agent-acp, beside plain claude-agent-acp. */
import * as Effect from "effect/Effect"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Benchmark from "./Benchmark.ts"
import * as Race from "./Race.ts"
import * as Row from "./Row.ts"
import * as Site from "./Site.ts"
import * as Usage from "./Usage.ts"

const PEER = "claude-agent-acp"
const THREADS = 10
const CHUNKS = 20_000
/** A host waits this long before it replaces a spare. */
const REPLACEMENT = "2200 millis"

export const proxy = (idleTimeout: string): Site.Command =>
  Site.torpor("acp", "--mode", "enforce", "--idle-timeout", idleTimeout, "--", PEER)

const converse = (site: Site.Site, editor: Site.Editor) =>
  Effect.tap(editor.open(site.sandbox.cwd), (session) => editor.ask(session, "hello"))

/** A program writes its compile cache as it exits, so each runs once before it is measured. */
const warmed = Effect.fnUntraced(function* (site: Site.Site, command: Site.Command) {
  const first = yield* site.editor(command)
  yield* Effect.andThen(converse(site, first), first.close)
  return yield* site.editor(command)
})

/** An editor starts its agent once for each thread. */
const threads = Effect.fnUntraced(function* (site: Site.Site, command: Site.Command) {
  yield* converse(site, yield* warmed(site, command))
  const another = Effect.flatMap(site.editor(command), (editor) => converse(site, editor))
  yield* Effect.replicateEffect(another, THREADS - 1)
})

export const memory: Benchmark.Benchmark = Benchmark.memory(
  `${THREADS} idle editor threads`,
  Row.atMost(5),
  { name: PEER, fill: (site) => threads(site, [PEER]) },
  { name: "torpor acp", fill: (site) => Effect.andThen(threads(site, proxy("2s")), site.asleep(THREADS)) },
)

const restarted = Effect.fnUntraced(function* (cached: boolean) {
  const site = yield* Site.make({ cached })
  let editor = yield* site.editor([PEER])
  const sessionId = yield* converse(site, editor)
  return {
    name: cached ? "the same, given a compile cache" : `a new ${PEER}, and resume`,
    sandbox: site.sandbox,
    before: Effect.suspend(() => Effect.andThen(editor.close, site.drained(0))),
    run: Effect.fnUntraced(function* (mark) {
      editor = yield* site.editor([PEER])
      yield* editor.request("session/resume", { sessionId, cwd: site.sandbox.cwd, mcpServers: [] })
      yield* editor.turn(sessionId, "hello", mark)
    }),
    after: Effect.andThen(Site.resumed(site), Usage.quiet(site.sandbox)),
  } satisfies Race.Subject
})

const woken = Effect.fnUntraced(function* (spares: number) {
  const site = yield* Site.make({ config: { executionConnections: { spares } } })
  const editor = yield* site.editor(proxy("300ms"))
  const session = yield* converse(site, editor)
  const unloaded = eventually(site.run(Site.torpor("ps", "--json")), (json) => json.includes('"unloaded"'))
  const rest =
    spares === 0 ? site.asleep(1) : Effect.all([Effect.sleep(REPLACEMENT), unloaded, Usage.quiet(site.sandbox)])
  yield* rest
  return {
    name: "torpor acp",
    sandbox: site.sandbox,
    run: (mark) => editor.turn(session, "hello", mark),
    after: Effect.andThen(Site.resumed(site), rest),
  } satisfies Race.Subject
})

export const wake: Benchmark.Benchmark = Effect.gen(function* () {
  const subjects = yield* Effect.all({
    baseline: restarted(false),
    cached: restarted(true),
    cold: woken(0),
    spare: woken(1),
  })
  const { baseline, cached, cold, spare } = yield* Race.run({ rounds: 9, warmUp: 2 }, subjects)
  return [
    { measure: "Editor wake, proxy asleep", unit: "ms", baseline, torpor: cold, target: Row.times(1.25) },
    { measure: "Editor wake, proxy asleep", unit: "ms", baseline: cached, torpor: cold },
    { measure: "Editor wake, with a spare", unit: "ms", baseline, torpor: spare, target: Row.times(1 / 2) },
  ]
})

const side = Effect.fnUntraced(function* (name: string, command: Site.Command) {
  const site = yield* Site.make()
  const editor = yield* warmed(site, command)
  let session = yield* converse(site, editor)
  const subject = { name, sandbox: site.sandbox }
  const ask = (text: string) => editor.turn(session, text, () => {})
  const isWhole = (reply: string) => reply.split(" ").length === CHUNKS + 1
  return {
    turn: { ...subject, run: () => ask("hello"), after: Effect.sleep(30) },
    chunks: {
      ...subject,
      // Each reply starts from the same short conversation.
      before: Effect.gen(function* () {
        // The old one closes last. Otherwise the proxy would stop the wrapper, and only one side would have a warm JIT.
        const sessionId = session
        session = yield* converse(site, editor)
        yield* editor.request("session/close", { sessionId })
        yield* Usage.quiet(site.sandbox)
      }),
      run: () => Effect.filterOrFail(ask(`chunks: ${CHUNKS}`), isWhole, () => new Error("Chunks were lost.")),
      after: Usage.quiet(site.sandbox),
    },
  }
})

export const streaming: Benchmark.Benchmark = Effect.gen(function* () {
  const [plain, ours] = [yield* side(PEER, [PEER]), yield* side("torpor acp", proxy("10m"))]
  const turn = yield* Race.run({ rounds: 201, warmUp: 20 }, { baseline: plain.turn, torpor: ours.turn })
  const chunks = yield* Race.run({ rounds: 31, warmUp: 2 }, { baseline: plain.chunks, torpor: ours.chunks })
  return [
    { measure: "Warm turn through the proxy", unit: "ms", ...turn, target: Row.plus(5) },
    { measure: "20,000 chunks through the proxy, stored", unit: "ms", ...chunks, target: Row.times(1.15) },
  ]
})
