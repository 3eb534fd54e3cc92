/** No work is killed: whatever the agent is doing or waiting for keeps it loaded. */
import assert from "node:assert/strict"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { eventually, type LiveHost } from "../LiveHost.ts"
import * as Witness from "../Witness.ts"
import { assertHeld, type Checks, inMode, isBlockedBy, isUnloaded, stage } from "./Subject.ts"

/** A program that runs until it is told to finish. It is no shell script, since macOS hides a shell's environment. */
const JOB = `const { existsSync, renameSync, writeFileSync } = require("node:fs")
writeFileSync("pid.new", String(process.pid))
renameSync("pid.new", "pid")
setInterval(() => {
  if (existsSync("job.cjs") && !existsSync("finish")) return
  writeFileSync("finished", "")
  process.exit()
}, 200)`

/** Writes `job.cjs`, and `detach.cjs`, which starts it in a session of its own. */
const writeJob = ({ sandbox: { cwd }, host }: LiveHost) => {
  const file = (name: string) => join(cwd, name)
  const exists = (name: string) => Effect.sync(() => existsSync(file(name)))
  // Where a second mark finds it all the same, it gets no environment.
  const options = { detached: true, stdio: "ignore", ...(host.owner.table.setLimitMark && { env: {} }) }
  const detach = `require("node:child_process").spawn(process.execPath, ["job.cjs"], ${JSON.stringify(options)}).unref()`
  writeFileSync(file("job.cjs"), JOB)
  writeFileSync(file("detach.cjs"), detach)
  return {
    started: exists("pid"),
    pid: Effect.map(eventually(exists("pid"), Boolean), () => Number(readFileSync(file("pid"), "utf8"))),
    finish: Effect.sync(() => writeFileSync(file("finish"), "")),
    finished: exists("finished"),
  }
}

export const checks: Checks = {
  "is idle only on the agent's own word": Effect.fnUntraced(function* (subject) {
    const live = yield* stage(subject, { idleEvidence: "agent" })
    const chat = yield* live.start()
    yield* chat.ask("hello")
    if (subject.claims.idleSignal) return yield* chat.unload

    yield* chat.until(isBlockedBy("unknown"))
    yield* assertHeld(live, chat, "unknown")
  }),

  "stays while an approval waits, and runs the command once it is allowed": Effect.fnUntraced(function* (subject) {
    const live = yield* stage(subject)
    const chat = yield* live.start(inMode(subject.modes?.asking))
    const ran = () => existsSync(join(live.sandbox.cwd, "allowed"))
    const turn = yield* Effect.forkChild(chat.ask("run: touch allowed"))

    if (subject.claims.approvals) {
      const { requests } = yield* chat.until(isBlockedBy("approval"))
      assert.match(JSON.stringify(requests), /touch allowed/, "the request shows the command")
      yield* live.enforce()
      yield* live.outlastTimeout
      yield* assertHeld(live, chat, "approval")
      assert.ok(!ran(), "the command waits for its approval")
      yield* live.host.answer({ thread: chat.thread, answer: { decision: "allow" } })
    }

    assert.match(yield* Fiber.join(turn), /^Done/)
    assert.ok(ran(), "the command ran")
  }),

  "still asks after a wake, and does not run a command that is denied": Effect.fnUntraced(function* (subject) {
    const { start, sandbox } = yield* stage(subject)
    const chat = yield* start(inMode(subject.modes?.asking))
    yield* chat.ask("hello")
    yield* chat.unload

    // Some agents take a denial as the end of the turn.
    yield* Effect.catchIf(
      chat.ask("run: touch denied", { approve: "none" }),
      ({ reason }) => reason._tag === "Cancelled",
      () => Effect.void,
    )

    const asked = (yield* chat.events).some(({ type }) => type === "request")
    const ran = existsSync(join(sandbox.cwd, "denied"))
    assert.deepEqual({ asked, ran }, { asked: subject.claims.approvals, ran: !subject.claims.approvals })
    yield* chat.unload
  }),

  "stays during a turn, which can be cancelled": Effect.fnUntraced(function* (subject) {
    const live = yield* stage(subject)
    const chat = yield* live.start()
    const turn = yield* Effect.forkChild(Effect.flip(chat.ask("wait: 600000")))
    yield* eventually(live.model.runs("wait: 600000"), (runs) => runs > 0)
    yield* assertHeld(live, chat, "turn")

    yield* live.host.cancel({ thread: chat.thread })

    assert.equal((yield* Effect.orDie(Fiber.join(turn))).reason._tag, "Cancelled")
    yield* chat.unload
    assert.match(yield* chat.ask("go on"), /^You said: .*go on$/s)
  }),

  "stays for a background shell, and unloads when that ends": Effect.fnUntraced(function* (subject) {
    const { backgroundShell } = subject.claims
    const live = yield* stage(subject)
    const job = writeJob(live)
    const chat = yield* live.start(inMode(subject.modes?.unconfined))
    const turn = chat.ask("background: node job.cjs", { approve: "all" })
    if (backgroundShell === "none") {
      yield* Effect.ignore(turn)
      assert.notEqual(yield* live.model.runs("background: node job.cjs"), 0)
      return assert.ok(!(yield* job.started), "the agent has a background shell")
    }
    yield* turn
    const pid = yield* job.pid

    yield* live.enforce()
    yield* live.outlastTimeout
    const reports = ["background-task", "tool"] as const
    assert.equal(isBlockedBy(...reports)(yield* chat.view), backgroundShell === "reported", "whether it is reported")
    yield* assertHeld(live, chat, ...reports, "job")
    assert.ok(yield* Witness.isAlive(pid), "the shell is still running")

    yield* job.finish
    yield* chat.until(isUnloaded)
    assert.ok(yield* eventually(job.finished, Boolean))
  }),

  "unloads beside a detached process, which outlives the agent and is listed": Effect.fnUntraced(function* (subject) {
    const live = yield* stage(subject)
    const job = writeJob(live)
    const chat = yield* live.start(inMode(subject.modes?.unconfined))
    yield* chat.ask("run: node detach.cjs", { approve: "all" })
    const pid = yield* job.pid

    yield* live.enforce()
    const { processes } = yield* chat.until(isUnloaded)

    const [receipt] = yield* live.host.receipts({ thread: chat.thread })
    assert.equal(processes.find((process) => process.pid === pid)?.role, "detached")
    assert.ok(
      receipt?.jobsLeft.some((process) => process.pid === pid),
      "the receipt lists it",
    )
    yield* job.finish
    assert.ok(yield* eventually(job.finished, Boolean))
  }),

  "stays for a detached process with jobs set to block, and ends it only when told to": Effect.fnUntraced(
    function* (subject) {
      const live = yield* stage(subject)
      const job = writeJob(live)
      const chat = yield* live.start(inMode(subject.modes?.unconfined))
      yield* chat.ask("run: node detach.cjs", { approve: "all" })
      const pid = yield* job.pid

      yield* live.enforce("block")
      yield* live.outlastTimeout
      yield* assertHeld(live, chat, "job")
      assert.ok(yield* Witness.isAlive(pid), "it is still running")

      yield* live.host.unload({ thread: chat.thread, killJobs: true })
      yield* chat.until(isUnloaded)
      assert.deepEqual([yield* live.pids, yield* Witness.isAlive(pid)], [[], false])
    },
  ),
}
