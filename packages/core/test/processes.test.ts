import { spawn } from "node:child_process"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { FakeMachine } from "@torpor/adapters/testing/FakeMachine"
import { AgentProcess, ProcessTable, ProcessTree } from "@torpor/core"
import * as Darwin from "@torpor/core/process/Darwin"
import * as Linux from "@torpor/core/process/Linux"
import * as Windows from "@torpor/core/process/Windows"

const names = (tree: ProcessTree.ProcessTree) =>
  Effect.map(tree.census, ({ agents, helpers, jobs }) => ({
    agents: agents.map(({ name }) => name),
    helpers: helpers.map(({ name }) => name).toSorted(),
    jobs: jobs.map(({ name }) => name).toSorted(),
  }))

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

  it.effect("owns by group, by descent and by marker, and tells helpers from jobs", () =>
    Effect.gen(function* () {
      const { machine, tree, marker, agent } = yield* aTree
      machine.spawn({ name: "early", parent: agent.pid })
      yield* tree.beginWork
      machine.spawn({ name: "in its group", group: agent.pid })
      const shell = machine.spawn({ name: "shell", parent: agent.pid })
      machine.spawn({ name: "grandchild", parent: shell.pid })
      machine.spawn({ name: "marked", marker })
      machine.spawn({ name: "agent" })

      expect(yield* names(tree)).toEqual({
        agents: ["agent"],
        helpers: ["early", "in its group"],
        jobs: ["grandchild", "marked", "shell"],
      })
    }),
  )

  it.effect("keeps a process that it has seen, when that loses its parent and has no marker", () =>
    Effect.gen(function* () {
      const { machine, table, tree, agent } = yield* aTree
      yield* tree.beginWork
      machine.spawn({ name: "server", parent: agent.pid })
      yield* tree.census
      machine.exit(agent.pid)
      expect((yield* names(ProcessTree.inherit(table, tree.lineage()))).jobs).toEqual(["server"])
    }),
  )

  it.effect("knows a job that it first saw between its fork and its setsid", () =>
    Effect.gen(function* () {
      const { machine, tree, agent } = yield* aTree
      yield* tree.beginWork
      const forked = machine.spawn({ name: "server", parent: agent.pid, group: agent.pid })
      yield* tree.census
      machine.processes.set(forked.pid, { ...forked, parent: 1, group: forked.pid })
      expect(yield* names(tree)).toEqual({ agents: ["agent"], helpers: [], jobs: ["server"] })
    }),
  )

  it.effect("does not own a child that is older than its parent", () =>
    Effect.gen(function* () {
      const { machine, tree, marker } = yield* aTree
      machine.spawn({ name: "older", parent: 500 })
      machine.spawn({ name: "reused the pid", pid: 500, marker })
      expect((yield* names(tree)).helpers).toEqual(["reused the pid"])
    }),
  )

  it.effect("does not own a daemon that dropped the marker, or what that starts", () =>
    Effect.gen(function* () {
      const { machine, tree, agent } = yield* aTree
      const daemon = machine.spawn({ name: "daemon", parent: agent.pid, marker: "none" })
      machine.spawn({ name: "its agent", parent: daemon.pid })
      expect(yield* names(tree)).toEqual({ agents: ["agent"], helpers: [], jobs: [] })
    }),
  )

  it.effect("trusts a group with no known member only if it has watched the agent all along", () =>
    Effect.gen(function* () {
      const { machine, table, tree, agent } = yield* aTree
      machine.spawn({ name: "unmarked", group: agent.pid })
      machine.exit(agent.pid)
      expect((yield* names(ProcessTree.inherit(table, tree.lineage()))).helpers).toEqual([])
      expect((yield* names(tree)).helpers).toEqual(["unmarked"])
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
    yield* Effect.addFinalizer(() => Effect.orDie(Effect.forEach(["agents", "helpers", "jobs"] as const, tree.end)))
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

  it.live("sees a job that left with setsid and nohup, and it outlives the agent's Scope", () =>
    Effect.gen(function* () {
      const { tree, agent } = yield* aShell()
      yield* tree.beginWork
      agent.writeLine("(setsid nohup sleep 60 >/dev/null 2>&1 &)")
      yield* until(names(tree), ({ jobs, helpers }) => jobs.join() === "sleep" && helpers.length === 0)

      yield* agent.close.transport
      yield* tree.awaitAgents
      expect(yield* names(tree)).toEqual({ agents: [], helpers: [], jobs: ["sleep"] })
    }),
  )

  it.live("still owns the child of a launcher that exits first, even with no marker", () =>
    Effect.gen(function* () {
      const { tree } = yield* aShell(["/bin/sh", "-c", "env -i sleep 60 & exit"])
      yield* tree.awaitAgents
      expect(yield* until(names(tree), ({ helpers }) => helpers.join() === "sleep")).toMatchObject({ agents: [] })
    }),
  )

  it.live("ends a helper that ignores TERM, and reports it", () =>
    Effect.gen(function* () {
      const { tree, agent } = yield* aShell()
      agent.writeLine("(trap '' TERM; exec sleep 60) &")
      yield* until(names(tree), ({ helpers }) => helpers.join() === "sleep")

      expect(yield* tree.end("helpers")).toMatchObject([{ name: "sleep" }])
      expect(yield* names(tree)).toEqual({ agents: ["sh"], helpers: [], jobs: [] })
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
      `42 (a) R (b) ${state} 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 ${threads} 0 1234 0 0`
    expect(Linux.parseStat(stat("S", 1))).toEqual({ pid: 42, name: "a) R (b", parent: 7, group: 8, start: 12_340 })
    expect(Linux.parseStat(stat("Z", 1))).toBeUndefined()
    expect(Linux.parseStat(stat("Z", 3))).toMatchObject({ pid: 42 })
  })
})

describe("on macOS, from the documented output of ps and top", () => {
  const output: Record<string, string> = {
    "-n": "1B2C3D4E-0000-4000-8000-00000000ABCD\n",
    "pid=,ppid=,pgid=,state=,lstart=,ucomm=": [
      "    1     0     1 Ss   Fri Jan  1 08:00:00 2027     launchd         ",
      "  501   400   501 Ss   Sat Jan  2 10:15:07 2027     claude          ",
      "  502   501   501 S    Sat Jan  2 10:15:08 2027     Code Helper (Plu",
      "  503   501   501 Z    Sat Jan  2 10:15:08 2027     node            ",
      "  610     1   610 Ss   Sun Jan 10 23:59:59 2027     node            ",
      "  700   300   700 R+   Sun Jan 10 23:59:59 2027     grep            ",
    ].join("\n"),
    "-axww pid=,command=": "  501 claude -p\n  610 node server.js\n  700 grep TORPOR_CONNECTION=abc\n",
    "-axwwE pid=,command=": [
      "  501 claude -p HOME=/Users/a TORPOR_CONNECTION=abc",
      "  610 node server.js TORPOR_CONNECTION=abc PATH=/usr/bin",
      "  700 grep TORPOR_CONNECTION=abc HOME=/Users/a",
    ].join("\n"),
    "-l": "Processes: 6 total, 2 running\n2027/01/10 23:59:59\nPhysMem: 15G used (2G wired), 1G unused.\n\nPID  MEM  \n610  1024K\n501  25M+ \n502* 2G-\n",
  }
  const mac = (change = {}) =>
    Darwin.make((_, args) => {
      const all: Record<string, string> = { ...output, ...change }
      return Effect.succeed(all[args[0]] ?? all[args[2]] ?? all[`${args[0]} ${args[2]}`])
    })

  it.effect("finds the tree, and no bystander that only names the marker", () =>
    Effect.gen(function* () {
      const table = yield* mac()
      const start = Date.UTC(2027, 0, 2, 10, 15, 7)
      const lineage = {
        marker: "abc",
        bootId: table.bootId,
        since: start,
        firstTurn: start,
        group: 501,
        helpers: [],
        others: [],
      }

      expect(yield* names(ProcessTree.inherit(table, { ...lineage, agents: [{ pid: 501, start }] }))).toEqual({
        agents: ["claude"],
        helpers: ["Code Helper (Plu"],
        jobs: ["node"],
      })
    }),
  )

  it.effect("gives each process's footprint", () =>
    Effect.gen(function* () {
      const table = yield* mac()
      const sizes = yield* Effect.forEach([610, 501, 502, 999], (pid) => table.memory({ pid, start: 0 }))
      expect(sizes.map(({ proportional }) => proportional)).toEqual([2 ** 20, 25 * 2 ** 20, 2 ** 31, 0])
    }),
  )

  it.effect("fails on a row that it does not understand, and does not skip it", () =>
    Effect.gen(function* () {
      const { message } = yield* Effect.flip(
        mac({ "pid=,ppid=,pgid=,state=,lstart=,ucomm=": "501 400 501 Ss Sa  2 Jan 10:15:07 2027 claude" }),
      )
      expect(message).toBe("the output of ps is not understood")
    }),
  )
})

describe("on Windows, from the JSON of PowerShell", () => {
  it.effect("follows descent and private bytes, and admits what it cannot see", () =>
    Effect.gen(function* () {
      const rows = [
        { pid: 40, parent: 4, name: "cmd.exe", bytes: 100, start: 5000 },
        { pid: 44, parent: 40, name: "claude.exe", bytes: 2000, start: 5010 },
      ]
      const table = yield* Windows.make(() => Effect.succeed(`${JSON.stringify(rows)}\r\n`))
      const tree = yield* ProcessTree.make(table)
      yield* tree.ownAgent(40)

      expect(yield* names(tree)).toEqual({ agents: ["cmd.exe"], helpers: ["claude.exe"], jobs: [] })
      expect((yield* table.memory(rows[1])).proportional).toBe(2000)
      expect(table.limitation).toContain("lost its parent")
    }),
  )
})
