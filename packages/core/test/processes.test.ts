import { spawn } from "node:child_process"
import { isDeepStrictEqual } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { FakeMachine } from "@torpor/adapters/testing/FakeMachine"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import { AgentProcess, ProcessTable, ProcessTree } from "@torpor/core"
import * as Linux from "@torpor/core/process/Linux"

/** The names of the processes of each kind. A kind with none is left out. */
const names = (tree: ProcessTree.ProcessTree) =>
  Effect.map(tree.census, (census): Partial<Record<keyof typeof census, Array<string>>> =>
    Object.fromEntries(
      Object.entries(census)
        .filter(([, found]) => found.length > 0)
        .map(([kind, found]) => [kind, found.map(({ name }: { name: string }) => name).toSorted()]),
    ),
  )

describe("a tree", () => {
  const aTree = Effect.gen(function* () {
    const machine = new FakeMachine()
    const table = machine.table()
    const tree = yield* ProcessTree.make(table)
    const marker = tree.env[ProcessTable.MARKER]
    const agent = machine.spawn({ name: "agent", marker })
    yield* tree.ownAgent(agent.pid)
    return { machine, table, tree, marker, agent }
  })

  it.effect("owns by group, by descent and by either mark", () =>
    Effect.gen(function* () {
      const { machine, tree, marker, agent } = yield* aTree
      yield* tree.beginWork
      machine.spawn({ name: "in its group", group: agent.pid })
      const shell = machine.spawn({ name: "shell", parent: agent.pid })
      machine.spawn({ name: "grandchild", parent: shell.pid })
      machine.spawn({ name: "marked", marker })
      machine.spawn({ name: "limited", limitMark: ProcessTable.limitMarkOf(marker) })
      machine.spawn({ name: "agent" })

      expect(yield* names(tree)).toEqual({
        agents: ["agent"],
        jobs: ["grandchild", "shell"],
        detached: ["in its group", "limited", "marked"],
      })
    }),
  )

  it.effect("takes nothing for a helper just because it is early or in the agent's group", () =>
    Effect.gen(function* () {
      const { machine, tree, marker, agent } = yield* aTree
      const child = (name: string, stdin: string | null) =>
        machine.spawn({ name, stdin, parent: agent.pid, group: agent.pid })
      child("server", "a pipe")
      child("early hook", null)
      machine.spawn({ name: "hook's service", marker, group: agent.pid })
      yield* tree.beginWork
      child("late hook", null)
      child("late server", "another pipe")

      const [jobs, detached] = [["early hook", "late hook"], ["hook's service"]]
      expect(yield* names(tree)).toMatchObject({ helpers: ["server"], jobs: [...jobs, "late server"], detached })
      tree.trustGroup()
      expect(yield* names(tree)).toMatchObject({ helpers: ["late server", "server"], jobs, detached })
    }),
  )

  it.effect("counts a server's workers as helpers up to the turn of its first use, and as jobs from then on", () =>
    Effect.gen(function* () {
      const { machine, tree, agent } = yield* aTree
      const server = machine.spawn({ name: "server", parent: agent.pid, stdin: "a pipe" })
      const start = (name: string) => machine.spawn({ name, parent: server.pid, stdin: "a pipe" })
      start("worker")
      yield* tree.beginWork
      start("slow worker")
      expect((yield* names(tree)).jobs).toEqual(["slow worker"])
      yield* tree.endWork

      yield* tree.beginWork
      start("build")
      tree.markUse()
      yield* tree.endWork
      start("later build")
      expect(yield* names(tree)).toMatchObject({
        helpers: ["server", "slow worker", "worker"],
        jobs: ["build", "later build"],
      })
    }),
  )

  it.effect("counts the launchers of a server that started in the turn of its first use", () =>
    Effect.gen(function* () {
      const { machine, tree, agent } = yield* aTree
      yield* tree.beginWork
      const npx = machine.spawn({ name: "npm exec server", parent: agent.pid, stdin: "a pipe" })
      const shell = machine.spawn({ name: "sh", parent: npx.pid, stdin: "a pipe" })
      const server = machine.spawn({ name: "node", parent: shell.pid, stdin: "a pipe" })
      machine.spawn({ name: "build", parent: server.pid, stdin: "a pipe" })
      tree.ownHelpers([npx])

      expect(yield* names(tree)).toMatchObject({ helpers: ["node", "npm exec server", "sh"], jobs: ["build"] })
    }),
  )

  it.effect("counts an orphan as a job if it holds the agent's pipe, or is in a group that the agent may end", () =>
    Effect.gen(function* () {
      const { machine, tree, marker, agent } = yield* aTree
      const server = machine.spawn({ name: "server", parent: agent.pid })
      yield* tree.beginWork
      machine.spawn({ name: "in the server's group", marker, group: server.pid })
      const tied = machine.spawn({ name: "tied", marker, isTied: true })
      machine.spawn({ name: "tied's child", parent: tied.pid })

      expect((yield* names(tree)).jobs).toEqual(["in the server's group", "tied", "tied's child"])
    }),
  )

  it.effect("keeps its helpers through a close, and takes no hook of the close for one", () =>
    Effect.gen(function* () {
      const { machine, tree, agent } = yield* aTree
      const server = machine.spawn({ name: "server", parent: agent.pid })
      machine.spawn({ name: "worker", parent: server.pid })
      yield* tree.beginClose
      machine.exit(server.pid)
      machine.spawn({ name: "hook", parent: agent.pid })

      expect(yield* names(tree)).toEqual({ agents: ["agent"], helpers: ["worker"], jobs: ["hook"] })
    }),
  )

  it.effect("keeps a process that it has seen, when that loses its parent and has no marker", () =>
    Effect.gen(function* () {
      const { machine, table, tree, agent } = yield* aTree
      yield* tree.beginWork
      machine.spawn({ name: "server", parent: agent.pid })
      yield* tree.census
      machine.exit(agent.pid)
      expect(yield* names(ProcessTree.inherit(table, tree.lineage()))).toEqual({ detached: ["server"] })
    }),
  )

  it.effect("does not keep as a helper what it first saw between its fork and its setsid", () =>
    Effect.gen(function* () {
      const { machine, tree, agent } = yield* aTree
      tree.trustGroup()
      yield* tree.beginWork
      const forked = machine.spawn({ name: "server", parent: agent.pid, group: agent.pid })
      yield* tree.census
      machine.processes.set(forked.pid, { ...forked, parent: 1, group: forked.pid })
      expect(yield* names(tree)).toEqual({ agents: ["agent"], detached: ["server"] })
    }),
  )

  it.effect("does not own a child that is older than its parent", () =>
    Effect.gen(function* () {
      const { machine, tree, marker } = yield* aTree
      machine.spawn({ name: "older", parent: 500 })
      machine.spawn({ name: "reused the pid", pid: 500, marker })
      expect(yield* names(tree)).toEqual({ agents: ["agent"], detached: ["reused the pid"] })
    }),
  )

  it.effect("does not own a daemon that dropped the marker, or what that starts", () =>
    Effect.gen(function* () {
      const { machine, tree, marker, agent } = yield* aTree
      const limitMark = ProcessTable.limitMarkOf(marker)
      const daemon = machine.spawn({ name: "daemon", parent: agent.pid, marker: "none", limitMark })
      machine.spawn({ name: "its agent", parent: daemon.pid })
      expect(yield* names(tree)).toEqual({ agents: ["agent"] })
    }),
  )

  it.effect("trusts a group with no known member only if it has watched the agent all along", () =>
    Effect.gen(function* () {
      const { machine, table, tree, agent } = yield* aTree
      machine.spawn({ name: "unmarked", group: agent.pid })
      machine.exit(agent.pid)
      expect(yield* names(ProcessTree.inherit(table, tree.lineage()))).toEqual({})
      expect(yield* names(tree)).toEqual({ detached: ["unmarked"] })
    }),
  )

  it.effect("finds the agent of a host that died before it stored the pid", () =>
    Effect.gen(function* () {
      const { table, tree } = yield* aTree
      const stored = { ...tree.lineage(), agents: [], group: null }
      expect((yield* names(ProcessTree.inherit(table, stored))).agents).toEqual(["agent"])
    }),
  )
})

describe.runIf(process.platform === "linux")("on Linux", () => {
  const table = () => Linux.make()
  const until = <A, E>(effect: Effect.Effect<A, E>, holds: (value: A) => boolean) =>
    Effect.repeat(effect, { until: holds, schedule: Schedule.spaced(10) })

  /** A shell as the agent: it runs each line that it is sent. */
  const aShell = Effect.fnUntraced(function* (command = ["/bin/sh"], env = {}) {
    const tree = yield* ProcessTree.make(table())
    const heard: Array<unknown> = []
    const note = (what: unknown) => void heard.push(what)
    const handlers = { onFrame: note, onBadLine: note, onEnd: note }
    yield* Effect.addFinalizer(() => Effect.orDie(tree.end("agents", "helpers", "jobs", "detached")))
    const agent = yield* AgentProcess.spawn({
      command,
      cwd: "/",
      env: { PATH: "/usr/bin:/bin", ...env },
      tree,
      ...handlers,
    })
    return {
      tree,
      agent,
      heard: until(
        Effect.sync(() => heard),
        ({ length }) => length > 0,
      ),
    }
  })

  it.live("sees a process that left with setsid and an empty environment, and it outlives the agent", () =>
    Effect.gen(function* () {
      const { tree, agent } = yield* aShell()
      yield* tree.beginWork
      agent.writeLine("(env -i setsid sleep 60 >/dev/null 2>&1 &); echo 0")
      yield* agent.close.transport
      yield* tree.awaitAgents

      expect(yield* until(names(tree), ({ detached }) => detached?.join() === "sleep")).toEqual({ detached: ["sleep"] })
    }),
  )

  it.live("tells an orphan that holds a pipe or a socket of the agent's from one that holds neither", () =>
    Effect.gen(function* () {
      const { tree, agent } = yield* aShell()
      yield* tree.beginWork
      agent.writeLine("(setsid sleep 60 >/dev/null 2>&1 &); (setsid tail -f /dev/null &)")
      agent.writeLine("piped=$(setsid timeout 60 sleep 60 2>/dev/null &)")

      const found = { agents: ["sh"], jobs: ["sleep", "tail", "timeout"], detached: ["sleep"] }
      expect(yield* eventually(names(tree), (now) => isDeepStrictEqual(now, found))).toEqual(found)
    }),
  )

  it.live("still owns the child of a launcher that exits first, even with no marker", () =>
    Effect.gen(function* () {
      const { tree } = yield* aShell(["/bin/sh", "-c", "env -i sleep 60 & exit"])
      yield* tree.awaitAgents
      expect(yield* until(names(tree), ({ jobs }) => jobs?.join() === "sleep")).toEqual({ jobs: ["sleep"] })
    }),
  )

  it.live("ends a helper that ignores TERM, and reports it, but not a child whose stdin is closed", () =>
    Effect.gen(function* () {
      const start = (command: string, end: string) =>
        `require("child_process").spawn("sh", ["-c", "${command}"]).stdin.${end}()`
      const script = `${start("trap '' TERM; exec sleep 60", "cork")}; ${start("exec tail -f /dev/null", "destroy")}`
      const { tree } = yield* aShell([process.execPath, "-e", script])
      yield* until(names(tree), ({ helpers, jobs }) => helpers?.join() === "sleep" && jobs?.join() === "tail")

      expect(yield* tree.end("helpers")).toMatchObject([{ name: "sleep" }])
      expect(yield* names(tree)).toEqual({ agents: [expect.any(String)], jobs: ["tail"] })
    }),
  )

  it.live("does not signal a pid whose start time differs", () =>
    Effect.gen(function* () {
      const bystander = yield* Effect.acquireRelease(
        Effect.sync(() => spawn("/bin/cat", { env: {} })),
        (child) => Effect.sync(() => child.kill()),
      )
      const { pid, start } = (yield* table().find(bystander.pid!))!
      yield* table().signal({ pid, start: start - 10 }, "SIGKILL")

      bystander.stdin.write("alive")
      expect(
        String(yield* Effect.promise(() => new Promise<Buffer>((resolve) => bystander.stdout.once("data", resolve)))),
      ).toBe("alive")
      expect((yield* table().memory({ pid, start })).proportional).toBeGreaterThan(0)
    }),
  )

  it.live("tells how an agent died, after a flood on stderr, and without its secrets", () =>
    Effect.gen(function* () {
      const script = "head -c 50000000 /dev/zero | tr '\\0' x >&2; echo \" bad key $KEY\" >&2; exit 3"
      const { heard } = yield* aShell(["/bin/sh", "-c", script], { KEY: "sk-canary-123" })
      const [detail] = (yield* heard) as Array<string>
      expect(detail).toMatch(/^the agent exited with 3 \(x+ bad key \$KEY\)$/)
      expect(detail.length).toBeLessThan(500)
    }),
  )

  it.live("ends only that agent's connection when its adapter throws on a frame", () =>
    Effect.gen(function* () {
      const ended = yield* Deferred.make<string>()
      yield* AgentProcess.spawn({
        command: ["/bin/sh", "-c", "echo null; exec cat"],
        cwd: "/",
        env: {},
        tree: yield* ProcessTree.make(table()),
        onFrame: (frame: any) => frame.type,
        onBadLine: () => {},
        onEnd: (detail) => Deferred.doneUnsafe(ended, Effect.succeed(detail)),
      })
      expect(yield* Deferred.await(ended)).toContain("output could not be handled (TypeError")
    }),
  )

  it.live("names a command that is not there", () =>
    Effect.gen(function* () {
      expect(yield* Effect.flip(aShell(["no-such-agent"]))).toMatchObject({
        kind: "missing",
        message: 'the command "no-such-agent" was not found',
      })
    }),
  )

  it("reads a name that holds spaces and parentheses, and skips a zombie", () => {
    const stat = (state: string, threads: number) =>
      `42 (a) R (b) ${state} 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 ${threads} 0 1234 0 0 2048`
    expect(Linux.parseStat(stat("S", 1))).toEqual({
      pid: 42,
      name: "a) R (b",
      parent: 7,
      group: 8,
      start: 12_340,
      limitMark: 2048,
    })
    expect(Linux.parseStat(stat("Z", 1))).toBeUndefined()
    expect(Linux.parseStat(stat("Z", 3))).toMatchObject({ pid: 42 })
  })
})
