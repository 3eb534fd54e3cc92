/** The self-test's steps: starts a small agent with a process of each kind, and checks what the process table says of them. */
import { parse } from "node:path"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Queue from "effect/Queue"
import * as Record from "effect/Record"
import * as Schedule from "effect/Schedule"
import * as Struct from "effect/Struct"
import { type Fields, fields } from "../wire/Fields.ts"
import * as AgentProcess from "./AgentProcess.ts"
import { type Census, members } from "./Census.ts"
import { ProcessError, type ProcessTable } from "./ProcessTable.ts"
import * as ProcessTree from "./ProcessTree.ts"

/**
 * Every role of the test, for `node -e`. The agent starts a helper at once. When it is sent a line, it starts a job, and an
 * orphan through a launcher that exits. Each of them waits on a pipe from the agent, and the agent on one from the host, so
 * they all end when the host does.
 */
const PROGRAM = `// Torpor's self-test
const { spawn } = require("node:child_process")
const { readSync, writeSync } = require("node:fs")
const start = (role, stdio, detached) =>
  spawn(process.execPath, [...process.execArgv, role], { stdio, detached, windowsHide: true })
const say = (pids) => writeSync(1, JSON.stringify(pids) + "\\n")
const waitOn = (descriptor) => readSync(descriptor, Buffer.alloc(1))
const roles = {
  helper: () => waitOn(0),
  job: () => waitOn(3),
  orphan: () => waitOn(3),
  launcher: () => {
    say(start("orphan", ["ignore", "ignore", "ignore", 3], true).pid)
    process.exit()
  },
  agent: () => {
    // The helper leaves first. On Windows the agent's exit would end it in the midst of a read, which can crash Wine.
    const helper = start("helper", ["pipe", "ignore", "ignore"]).on("exit", () => process.exit())
    say({ helper: helper.pid })
    process.stdin.on("end", () => helper.stdin.destroy()).once("data", async () => {
      const { once } = require("node:events")
      const job = start("job", ["ignore", "ignore", "ignore", "pipe"])
      const launcher = start("launcher", ["ignore", "pipe", "ignore", "pipe"])
      const [[orphan]] = await Promise.all([once(launcher.stdout, "data"), once(launcher, "exit")])
      say({ job: job.pid, orphan: Number(orphan) })
    })
  },
}
roles[process.argv[1]]()`

/** No step has a time of its own, so a slow machine only makes the test slow. This is for a step that never ends. */
const PATIENCE_S = 120

/** An orphan is a job on a system where the agent's exit could harm it. */
const expected = {
  agent: ["agents"],
  helper: ["helpers"],
  job: ["jobs"],
  orphan: ["detached", "jobs"],
} satisfies Record<string, ReadonlyArray<keyof Census>>

/** Only what Node needs in order to start, also where the host is an Electron program. */
const environment = () => ({
  ...Record.filter(Struct.pick(process.env, ["SystemRoot", "LD_LIBRARY_PATH"]), Predicate.isString),
  ELECTRON_RUN_AS_NODE: "1",
})

const fail = (message: string) => new ProcessError({ message })

/** Starts the agent as any other is started, in a tree of its own. Gives the pid of each role, by the agent's own word. */
const startAll = Effect.fnUntraced(function* (tree: ProcessTree.ProcessTree) {
  const reports = yield* Queue.unbounded<Fields | ProcessError>()
  const report = Effect.flatMap(Queue.take(reports), (_) => (_ instanceof ProcessError ? _ : Effect.succeed(_)))
  const agent = yield* AgentProcess.spawn({
    command: [process.execPath, "-e", PROGRAM, "agent"],
    cwd: parse(process.execPath).root,
    env: environment(),
    tree,
    onFrame: (frame) => void Queue.offerUnsafe(reports, fields(frame)),
    onBadLine: constVoid,
    onEnd: (detail) => void Queue.offerUnsafe(reports, fail(`its processes did not start: ${detail}`)),
  })
  const { helper } = yield* report
  yield* tree.settle
  yield* tree.beginWork
  agent.writeLine("work")
  const { job, orphan } = yield* report
  return { agent, pids: { agent: agent.pid, helper, job, orphan } }
})

/** Fails with what went wrong. Its processes end with it, however it ends. */
export const run = (table: ProcessTable["Service"]): Effect.Effect<void, { readonly message: string }> =>
  Effect.suspend(() => {
    let step = "its processes did not start"
    return Effect.gen(function* () {
      const tree = yield* ProcessTree.make(table)
      // In a bundled program, `execPath` is not Node, and what it starts does not exit by itself.
      yield* Effect.addFinalizer(() => Effect.ignore(tree.end("agents"), { log: "Debug" }))
      const { agent, pids } = yield* startAll(tree)

      step = "its processes could not be listed"
      const census = yield* tree.census
      if (members(census).some(({ pid }) => pid === table.self.pid)) return yield* fail("it took itself for an agent")
      for (const role of Struct.keys(expected)) {
        const kind = Struct.keys(census).find((kind) => census[kind].some(({ pid }) => pid === pids[role]))
        if (kind === undefined) return yield* fail(`its ${role} was not found`)
        if (!expected[role].some((_) => _ === kind)) return yield* fail(`its ${role} was counted among the ${kind}`)
      }

      const untilGone = (left: (census: Census) => ReadonlyArray<unknown>) =>
        Effect.repeat(tree.census, { until: (_) => left(_).length === 0, schedule: Schedule.exponential(20, 1.5) })

      step = "its job was not seen to end after a signal"
      for (const job of census.jobs) if (job.pid === pids.job) yield* table.signal(job, "SIGTERM")
      yield* untilGone(({ jobs }) => jobs.filter(({ pid }) => pid === pids.job))

      step = "its processes were not seen to exit"
      yield* Effect.all([agent.close.transport, agent.exit, tree.awaitAgents])
      yield* untilGone(members)
    }).pipe(
      Effect.scoped,
      Effect.timeoutOrElse({ duration: PATIENCE_S * 1000, orElse: () => fail(`${step} within ${PATIENCE_S} s`) }),
    )
  })
