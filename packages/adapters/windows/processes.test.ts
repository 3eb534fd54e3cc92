/** Job Objects and pipes, on a small agent that can leave orphans. */
import assert from "node:assert/strict"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { connect, createServer } from "node:net"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import * as Desk from "./Desk.ts"
import { enforce, isAlive, isUnloaded, it, pidsOf, until } from "./Desk.ts"
import * as SmallAgent from "./smallAgent.ts"

const withSmallAgent = Effect.fnUntraced(function* (config: object = {}) {
  const desk = yield* Desk.make()
  const agent = desk.write("agent.cjs", SmallAgent.source)
  const setCommand = (...command: Array<string>) =>
    desk.configure({ ...config, agents: { small: { command, idleEvidence: "processes" } } })
  setCommand("node", agent)
  const ask = (thread: string, message: string, ...flags: Array<string>) =>
    desk.ok("send", "--agent", "small", "-t", thread, ...flags, message)
  return { ...desk, agent, setCommand, ask }
})

it("an orphan with no marker blocks, and only --kill-jobs ends it", function* () {
  const { ask, untilView, view, ok, json } = yield* withSmallAgent(enforce)
  const orphan = Number(yield* ask("a", "orphan"))
  yield* ask("later", "hello")
  yield* untilView("later", isUnloaded)

  const held = yield* view("a")
  assert.deepEqual([held.state, pidsOf(held, "job"), isAlive(orphan)], ["idle", [orphan], true])

  yield* ok("unload", "a", "--kill-jobs")
  assert.deepEqual(held.pids.filter(isAlive), [])
  assert.equal((yield* json("receipts", "a"))[0].complete, true)
})

it("an agent and its orphan outlive a killed host, and the receipt says what is left", function* () {
  const { ask, view, run, torpor, ok, json, write } = yield* withSmallAgent()
  yield* ask("a", "linger")
  const orphan = Number(yield* ask("a", "orphan"))
  // Once seen, the orphan is in the store. So nothing below rests on how long the Job Object keeps its name.
  const before = yield* view("a")
  const [agent] = pidsOf(before, "agent")
  yield* ask("a", "hello")

  process.kill(before.hostPid!)
  yield* until(() => !isAlive(before.hostPid!))
  assert.equal((yield* run([...torpor, "recover", "a"])).code, 5, "it is quarantined while its agent runs")
  assert.deepEqual([isAlive(agent!), isAlive(orphan)], [true, true])

  write("leave")
  yield* until(() => !isAlive(agent!))
  yield* ok("recover", "a")
  const { reason, complete, jobsLeft } = (yield* json("receipts", "a")).find((_: any) => _.complete)
  assert.deepEqual([reason, complete, jobsLeft], ["crash", true, [{ pid: orphan, name: "node" }]])
  assert.deepEqual(pidsOf(yield* view("a"), "detached"), [orphan])
})

it("arguments and folders arrive as they are, also through a .cmd file, and a missing program is named", function* () {
  const { ask, setCommand, agent, write, run, torpor } = yield* withSmallAgent()
  const folder = join(write("Büro 作業/a.txt"), "..")
  const plain = ["two words", "", "ü", "a&b"]
  const odd = [...plain, 'say "hi"', "C:\\ends with\\", '\\\\"', "%PATH%", "two\nlines"]

  setCommand("node", agent, ...odd)
  assert.deepEqual(JSON.parse(yield* ask("a", "hello", "--cwd", folder)), [folder, ...odd])

  yield* run([...torpor, "stop"])
  setCommand(write("my tools/small.cmd", `@node "${agent}" %*\r\n`).replace(/\.cmd$/, ""), ...plain)
  assert.deepEqual(JSON.parse(yield* ask("b", "hello", "--cwd", folder)), [folder, ...plain])

  yield* run([...torpor, "stop"])
  write("absent.cmd", "@echo a program in the workspace\r\n")
  setCommand("absent")
  assert.match((yield* run([...torpor, "send", "--agent", "small", "-t", "c", "hi"])).stderr, /"absent" was not found/)
})

it("a host answers no client without its key, and a client tells nothing to a pipe that is not its host's", function* () {
  const { ask, view, home } = yield* withSmallAgent()
  const file = join(home, "state/run/daemon.sock")
  yield* ask("a", "hello")
  const address = readFileSync(file, "utf8")
  const { pipe, clientKey } = JSON.parse(address)

  const stranger = connect(pipe)
  stranger.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { version: 1 } })}\n`)
  assert.equal(yield* Effect.promise(() => text(stranger)), "")

  const { hostPid } = yield* view("a")
  process.kill(hostPid!)
  yield* until(() => !isAlive(hostPid!))
  const heard: Array<string> = []
  const other = createServer((socket) => {
    socket.on("error", () => {}).on("data", (data) => heard.push(String(data)))
    socket.write("0".repeat(32))
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => other.close()))
  yield* Effect.promise(() => once(other.listen(pipe), "listening"))

  assert.match(yield* ask("b", "hello"), /work/)
  assert.deepEqual(new Set(heard), new Set([clientKey]))
  assert.notEqual(JSON.parse(readFileSync(file, "utf8")).pipe, pipe)
})
