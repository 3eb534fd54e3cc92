/** The code for macOS, on samples that are written from the documented output of `ps` and `top`. */
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { basename, join } from "node:path"
import { describe, expect, it, onTestFinished } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import * as Folders from "@torpor/core/config/Folders"
import * as Darwin from "@torpor/core/process/Darwin"
import * as Inherited from "@torpor/core/process/Inherited"
import * as Outsider from "@torpor/core/process/Outsider"
import * as ProcessTree from "@torpor/core/process/ProcessTree"
import { aHost } from "./given.ts"

const ME = process.geteuid?.()
const SECOND = Date.UTC(2027, 0, 2, 10, 15, 0)
/** Beyond any real pid. */
const AGENT = 9_000_001

/** A row's pid, parent, group and user, its name, the second of its start, its arguments, and its environment. */
type Sample = readonly [ids: string, name: string, second: number, args: string, env?: string]

const self: Sample = [`${process.pid} 400 400 ${ME} S+`, "node", 0, "node torpor", "HOME=/Users/a"]
const parent: Sample = [`${process.ppid} 1 400 ${ME} S`, "zsh", 0, "-zsh"]

const aMac = Effect.fnUntraced(function* (...samples: ReadonlyArray<Sample>) {
  const mac: { runs: Array<string>; rows?: string } = { runs: [] }
  const row = ([ids, name, second, args, env = ""]: Sample) =>
    `${ids}   ${name.padEnd(16)} Sat Jan  2 10:15:${String(second).padStart(2, "0")} 2027     ${args} ${env}\n`
  const output = (file: string, args: ReadonlyArray<string>) => {
    const all = [self, ...samples]
    if (file.endsWith("sysctl")) return "1B2C3D4E-0000-4000-8000-00000000ABCD\n"
    if (file.endsWith("top")) return `Processes: 6 total\n\nPID  MEM  \n${process.pid}  25M+ \n${process.ppid}* 2G-\n`
    if (args.includes("pid=,command=")) return all.map(([ids, , , args]) => `${parseInt(ids)} ${args}\n`).join("")
    return mac.rows ?? all.map(row).join("")
  }
  const table = yield* Darwin.make((file, args) =>
    Effect.sync(() => (mac.runs.push(basename(file)), output(file, args))),
  )
  mac.runs.length = 0
  return Object.assign(mac, { table })
})

describe.skipIf(process.platform === "win32")("the process table of macOS", () => {
  it.effect("finds the tree, presumes the hidden orphans of its turns, and takes no bystander", () =>
    Effect.gen(function* () {
      const { table } = yield* aMac(
        ["1 0 1 0 Ss", "launchd", 0, "/sbin/launchd"],
        [`${AGENT} 400 ${AGENT} ${ME} Ss`, "claude", 7, "claude -p", "HOME=/Users/a TORPOR_CONNECTION=abc"],
        [`502 ${AGENT} ${AGENT} ${ME} S`, "Code Helper (Plu", 8, "Code Helper"],
        [`503 ${AGENT} ${AGENT} ${ME} Z`, "node", 8, "<defunct>"],
        [`504 ${AGENT} 504 ${ME} Ss`, "sh", 7, "/bin/sh -c hook"],
        [`610 1 610 ${ME} Ss`, "line\nbreak", 30, "node server.js", "TORPOR_CONNECTION=abc PATH=/usr/bin"],
        [`620 1 619 ${ME} S`, "sh", 9, "sh -c A=1 build"],
        [`621 620 619 ${ME} S`, "sleep", 40, "sleep 77"],
        [`700 300 700 ${ME} R+`, "grep", 9, "grep TORPOR_CONNECTION=abc", "HOME=/Users/a"],
        [`701 1 701 ${ME} S`, "mdworker", 9, "/System/Library/mdworker -s"],
        ["702 1 702 -2 S", "other", 9, "another user's"],
        [`703 1 690 ${ME} S`, "sleep", 20, "sleep 1000"],
      )
      const start = SECOND + 7000
      const tree = ProcessTree.inherit(table, {
        ...{ marker: "abc", bootId: table.bootId, since: start - 1, firstTurn: start, commandsLeaveGroup: true },
        ...{ group: AGENT, agents: [{ pid: AGENT, start }], helpers: [], others: [] },
        turns: [{ from: start - 1, to: start + 3000 }],
      })

      const census = Object.entries(yield* tree.census).map(([kind, all]) => [kind, all.map((_: any) => _.name)])
      expect(Object.fromEntries(census)).toEqual({
        agents: ["claude"],
        helpers: ["Code Helper (Plu"],
        jobs: ["sh"],
        detached: ["line\nbreak", "sh?", "sleep?"],
      })
      expect(tree.lineage().others.map(({ pid }) => pid)).toEqual([504, 610])
    }),
  )

  it.effect.each([
    ["", "ps does not list even Torpor's own process"],
    [`${process.pid} 400 501 501 Ss claude Sa  2 Jan 10:15:07 2027 claude`, "the output of ps is not understood"],
  ])("takes the output %j for a failure, and not for an empty machine", ([rows, message]) =>
    Effect.gen(function* () {
      const mac = yield* aMac()
      mac.rows = rows
      expect(yield* Effect.flip(mac.table.snapshot(0))).toMatchObject({ message })
      expect(yield* Effect.flip(mac.table.find(process.ppid))).toMatchObject({ message })
    }),
  )

  it.effect("runs ps once for a snapshot with nothing new, and not for a pid that is gone or was just seen", () =>
    Effect.gen(function* () {
      const { table, runs } = yield* aMac(parent)
      yield* table.snapshot(0)
      expect(runs.splice(0)).toEqual(["ps", "ps"])
      yield* table.snapshot(0)
      expect(runs.splice(0)).toEqual(["ps"])

      expect([yield* table.find(AGENT), yield* table.find(process.ppid), runs]).toMatchObject([
        undefined,
        { name: "zsh" },
        [],
      ])
      yield* TestClock.adjust(1000)
      yield* table.find(process.ppid)
      expect(runs).toEqual(["ps"])
    }),
  )

  it.effect("gives each process's footprint, from one run of top in five seconds", () =>
    Effect.gen(function* () {
      const { table, runs } = yield* aMac()
      const sizes = Effect.forEach([process.pid, process.ppid, AGENT], (pid) => table.memory({ pid, start: 0 }))
      expect((yield* sizes).map(({ proportional }) => proportional)).toEqual([25 * 2 ** 20, 2 ** 31, 0])
      yield* Effect.andThen(TestClock.adjust(4000), sizes)
      expect(runs).toEqual(["top"])
      yield* Effect.andThen(TestClock.adjust(2000), sizes)
      expect(runs).toEqual(["top", "top"])
    }),
  )

  it("tells by ps that a process is younger than a file", () => {
    const day = 86_400_000
    const answers = [Date.now() - day, Date.now() + day].map((time) => Outsider.startedAfter(process.pid, time))
    expect([...answers, Outsider.startedAfter(AGENT, 0)]).toEqual([true, false, false])
  })
})

it("names a daemon on macOS that has the login session of ssh, to a sender who has not", () => {
  const ssh = { SSH_CONNECTION: "10.0.0.1 5000 10.0.0.2 22" }
  expect(Inherited.loginShortfalls({}, { platform: "darwin", env: ssh }).join()).toContain("keychain")
  expect(Inherited.loginShortfalls(ssh, { platform: "darwin", env: ssh })).toEqual([])
  expect(Inherited.loginShortfalls({}, { platform: "darwin", env: {} })).toEqual([])
  expect(Inherited.loginShortfalls({}, { platform: "linux", env: ssh })).toEqual([])
})

describe("a folder with two spellings", () => {
  /** Where the disk tells the spellings apart, a link stands in for the second. */
  const aFolder = () => {
    const root = realpathSync.native(mkdtempSync(join(tmpdir(), "torpor-")))
    onTestFinished(() => rmSync(root, { recursive: true }))
    const [onDisk, typed] = [join(root, "Café".normalize("NFD")), join(root, "café".normalize("NFC"))]
    mkdirSync(onDisk)
    if (!Folders.isSame(onDisk, typed)) symlinkSync(onDisk, typed, "junction")
    return { root, onDisk, typed }
  }

  it.effect("is recorded as the disk spells it, and an agent may report either", () =>
    Effect.gen(function* () {
      const { root, onDisk, typed } = aFolder()
      const { world, script, idleThread } = yield* aHost()
      world.folders.add(typed).add(onDisk)
      const { open } = script
      const reporting =
        (cwd: string): typeof open =>
        (...args) =>
          Effect.map(open(...args), (report) => ({ ...report, cwd }))

      script.open = reporting(typed)
      expect((yield* (yield* idleThread("one", { cwd: typed })).view).cwd).toBe(onDisk)
      script.open = reporting(root)
      expect((yield* Effect.flip(idleThread("two", { cwd: typed }))).message).toContain("the folder was")
    }),
  )
})
