/** The drop-ins, in front of the Windows build of Claude Code. */
import assert from "node:assert/strict"
import { join } from "node:path"
import { PassThrough } from "node:stream"
import * as Effect from "effect/Effect"
import { LiveHost, Witness } from "torpor-runtime/testing"
import * as Editor from "../../cli/test/proxyClient.ts"
import * as Desk from "./Desk.ts"
import { buildUntil, enforce, isAlive, isUnloaded, it, pidsOf } from "./Desk.ts"
import * as SmallAgent from "./smallAgent.ts"

const openEditor = Effect.fnUntraced(function* (
  desk: Pick<Effect.Success<ReturnType<typeof Desk.make>>, "launch">,
  mode: string,
) {
  const child = desk.launch(["torpor", "acp", "--mode", mode, "--", "claude-agent-acp"])
  child.stderr.resume()
  const editor = Editor.connect(child, { "session/request_permission": Editor.allowOnce })
  yield* editor.initialize()
  return editor
})

it("behind the proxy, a job blocks its own thread only, and threads unload and resume by themselves", function* () {
  const desk = yield* Desk.make({ config: enforce, furnish: ["parent"] })
  const { sandbox, json, untilView, write } = desk
  const editor = yield* openEditor(desk, "enforce")
  const threadOf = (session: string) =>
    Effect.map(json("ps"), (threads) => threads.find((_: any) => _.nativeSessionId === session).id as string)

  const busy = yield* editor.open(sandbox.cwd)
  assert.match(yield* editor.ask(busy, buildUntil("built")), /Done: .*started/)
  const idle = yield* editor.open(sandbox.cwd)
  assert.equal(yield* editor.ask(idle, "first"), "You said: first")

  yield* untilView(yield* threadOf(idle), isUnloaded)
  const held = yield* untilView(yield* threadOf(busy), ({ blockers }) => blockers.length === 1)
  assert.deepEqual([held.state, held.blockers[0]?.kind, pidsOf(held, "job").map(isAlive)], ["idle", "job", [true]])

  write("built")
  yield* untilView(held.id, isUnloaded)
  assert.deepEqual(held.pids.filter(isAlive), [])
  const [{ reason, complete }] = yield* json("receipts", held.id)
  assert.deepEqual([reason, complete], ["timeout", true])
  // The wrapper goes too. What is left is the proxy and its launcher.
  yield* LiveHost.eventually(Witness.pids(sandbox), ({ length }) => length === 2)

  // Editors differ in how they spell the drive.
  const cwd = sandbox.cwd.replace(/^./, (drive) => drive.toLowerCase())
  yield* editor.request("session/load", { sessionId: idle, cwd, mcpServers: [] })
  assert.equal(yield* editor.ask(idle, "recall"), 'Earlier you said: ["first"]')
})

it("behind the proxy, a process that fits no session blocks", function* () {
  const { sandbox, json, untilView, write, ...desk } = yield* Desk.make({ config: enforce })
  const editor = yield* openEditor(desk, "enforce")
  // This server fails at once, and leaves a process that has no parent and no marker.
  write("agent.cjs")
  const server = { name: "gone", command: process.execPath, args: [write("orphan.cjs", SmallAgent.orphan)], env: [] }
  yield* editor.ask(yield* editor.open(sandbox.cwd, { mcpServers: [server] }), "hello")

  const [{ id }] = yield* json("ps")
  const held = yield* untilView(id, ({ blockers }) => blockers.every(({ kind }) => kind === "job"))
  // Claude Code tries the server more than once.
  assert.deepEqual([held.state, new Set(pidsOf(held, "job").map(isAlive))], ["idle", new Set([true])])
  write("finish")
  yield* untilView(id, isUnloaded)
})

it("under the Agent SDK, torpor-claude unloads and resumes by itself", function* () {
  const { sandbox, json, untilView } = yield* Desk.make({ config: enforce })
  const { query } = yield* Effect.promise(() => import("@anthropic-ai/claude-agent-sdk"))
  const prompt = new PassThrough({ objectMode: true })
  const pathToClaudeCodeExecutable = join(Desk.CLI, "torpor-claude.js")
  const session = query({ prompt, options: { pathToClaudeCodeExecutable, cwd: sandbox.cwd, env: sandbox.env } })
  const say = (content: string) =>
    Effect.promise(async () => {
      prompt.write({ type: "user", message: { role: "user", content }, parent_tool_use_id: null })
      for (let next; !(next = await session.next()).done;) if (next.value.type === "result") return next.value.result
    })

  assert.equal(yield* say("first"), "You said: first")
  const [{ id }] = yield* json("ps")
  assert.deepEqual((yield* untilView(id, isUnloaded)).pids, [])
  const [{ reason, complete }] = yield* json("receipts", id)
  assert.deepEqual([reason, complete], ["timeout", true])

  assert.equal(yield* say("recall"), 'Earlier you said: ["first"]')
  prompt.end()
  yield* Effect.promise(() => Array.fromAsync(session))
})

it("with the mode off, the proxy runs the agent's .cmd launcher as it is", function* () {
  const desk = yield* Desk.make()
  const editor = yield* openEditor(desk, "off")

  assert.equal(yield* editor.ask(yield* editor.open(desk.sandbox.cwd), "hello"), "You said: hello")
  assert.deepEqual(yield* desk.json("ps"), [])
})
