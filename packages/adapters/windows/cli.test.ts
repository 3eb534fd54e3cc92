/** The `torpor` command, on the Windows build of Claude Code. */
import assert from "node:assert/strict"
import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Desk from "./Desk.ts"
import { buildUntil, enforce, isAlive, isUnloaded, it, pidsOf, until } from "./Desk.ts"

it("the demo tells its story", function* () {
  const { run } = yield* Desk.make()
  const { code, stdout, stderr } = yield* run(["torpor", "demo"])

  assert.deepEqual({ code, stderr }, { code: 0, stderr: "" })
  assert.match(stdout, /on the real Claude Code/)
  assert.equal(stdout.match(/unloaded +✓ transport +✓ output +✓ processes +✓ persistence/g)?.length, 3, stdout)
  assert.match(stdout, /build +idle +█+ +[1-9][\d.]* [MG]iB +job: node/)
  assert.match(stdout, /It was heron[^]*same session · the message ran once/)
})

it("a thread stays for a job, then unloads by itself and resumes, whatever HOME says", function* () {
  const { run, torpor, json, untilView, write, sandbox } = yield* Desk.make({ config: enforce, furnish: ["parent"] })
  // Git Bash sets such a HOME. The daemon has the sandbox's own, by which it is cleared away.
  const send = (...args: Array<string>) => run([...torpor, "send", "-t", "a", ...args], { HOME: sandbox.cwd })
  yield* run([...torpor, "send", "-t", "idle", "hello"])
  assert.match((yield* send("--approve", "all", buildUntil("built"))).stdout, /Done: .*started/)

  // A thread that fell idle later has gone, so the timeout has passed.
  yield* run([...torpor, "send", "-t", "idle", "again"])
  yield* untilView("idle", isUnloaded)
  const held = yield* untilView("a", ({ blockers }) => blockers.length === 1)
  assert.deepEqual([held.state, held.blockers[0]?.kind, pidsOf(held, "job").map(isAlive)], ["idle", "job", [true]])
  assert.equal(pidsOf(held, "helper").length, 3, "the launcher, the server and its worker")

  write("built")
  yield* untilView("a", isUnloaded)
  assert.ok(existsSync(join(sandbox.cwd, "built.done")), "the job ran to its end")
  assert.deepEqual(held.pids.filter(isAlive), [])
  const [{ reason, complete }] = yield* json("receipts", "a")
  assert.deepEqual([reason, complete], ["timeout", true])

  assert.match((yield* send("recall")).stdout, /Earlier you said: \["mcp: parent start/)
  assert.equal((yield* untilView("a", isUnloaded)).nativeSessionId, held.nativeSessionId)
})

it("doctor finds Claude Code behind npm's launcher, and stop ends the daemon, on Node 20 too", function* () {
  const { run, view } = yield* Desk.make()
  const torpor = [join(Desk.MODULES, "node-20/bin/node.exe"), join(Desk.CLI, "torpor.js")]

  const doctor = yield* run([...torpor, "doctor", "claude-code"])
  assert.deepEqual([doctor.code, doctor.stderr], [0, ""], doctor.stdout)
  assert.match(doctor.stdout, /✓ platform +win32, Node 20[^]*✓ claude-code +\d+\.\d+/)

  assert.match((yield* run([...torpor, "send", "-t", "a b", "hello"])).stdout, /You said: hello/)
  const { hostPid, pids } = yield* view("a b")
  yield* run([...torpor, "pin", "a b"])
  assert.match((yield* run([...torpor, "why", "a b"])).stdout, /`torpor unpin "a b"`/)
  assert.equal((yield* run([...torpor, "stop"])).code, 0)
  yield* until(
    () => [hostPid!, ...pids].filter(isAlive),
    ({ length }) => length === 0,
  )
})
