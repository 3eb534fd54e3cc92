/** The disk, the store, the clock and the folders fail around a host. */
import { spawnSync } from "node:child_process"
import * as fs from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { SqlClient } from "effect/sql/SqlClient"
import { build } from "rolldown"
import { eventually } from "@torpor/adapters/testing/LiveHost"
import * as Witness from "@torpor/adapters/testing/Witness"
import * as Sqlite from "@torpor/core/store/Sqlite"
import { cli } from "../../../rolldown.config.ts"
import * as Terminal from "./Terminal.ts"
import { appears, hasty, SMALL_AGENT, sql, withAgent } from "./trouble.ts"

const canNest = spawnSync("unshare", ["-rpf", "--mount-proc", "true"]).status === 0
const canMount = spawnSync("unshare", ["-rm", "true"]).status === 0

describe.concurrent("the store", () => {
  it.live.skipIf(!canMount)("on a full disk blocks the unload, and loses nothing that was acknowledged", () =>
    Effect.gen(function* () {
      const { launch, model, home, sandbox } = yield* Terminal.make({ config: hasty })
      const state = dirname(home.storeFile)
      fs.mkdirSync(state)
      // The small disk exists only for this daemon, and for the commands that join it.
      const mount = `mount -t tmpfs -o size=2m,mode=700 tmpfs "$0" && exec "$@" serve`
      const daemon = launch(["unshare", "-rm", "sh", "-c", mount, state, process.execPath, Terminal.TORPOR])
      yield* daemon.sees("Listening")
      const enter = ["nsenter", `-t${daemon.child.pid}`, "-U", "-m", "--preserve-credentials", `-w${sandbox.cwd}`]
      const inside = (...words: ReadonlyArray<string>) => Effect.suspend(() => launch([...enter, ...words]).ended)
      const torpor = (...args: ReadonlyArray<string>) => inside(process.execPath, Terminal.TORPOR, ...args)
      const view = Effect.map(torpor("why", "work", "--json"), ({ stdout }) => JSON.parse(stdout))

      const tool = "run: touch began; until [ -e go ]; do sleep 0.05; done; echo the result"
      yield* torpor("send", "--no-wait", "--approve", "all", tool)
      yield* appears(join(sandbox.cwd, "began"))
      yield* torpor("send", "--no-wait", "queued")
      yield* inside("sh", "-c", `cat /dev/zero > "$0/filler"`, state)
      fs.writeFileSync(join(sandbox.cwd, "go"), "")

      yield* eventually(view, ({ blockers }) => blockers.map(({ kind }: any) => kind).join() === "unsaved")
      expect(yield* torpor("send", "refused")).toMatchObject({ code: 1, stderr: expect.stringMatching(/full.*Free/) })
      expect(yield* torpor("unload", "work")).toMatchObject({ code: 6, stderr: expect.stringContaining("unsaved") })

      yield* inside("rm", join(state, "filler"))
      yield* eventually(view, ({ state }) => state === "unloaded")
      expect((yield* view).blockers).toMatchObject([{ kind: "queued" }])
      yield* torpor("recover", "work")
      yield* model.asked("queued")
      yield* eventually(view, ({ state }) => state === "unloaded")
      expect((yield* torpor("read", "work")).stdout).toContain("Done: the result")
      expect(yield* Effect.forEach([tool, "queued", "refused"], model.runs)).toEqual([1, 1, 0])
    }),
  )

  it.live.skipIf(!canNest)("that is shared with a container keeps a live host's threads its own", () =>
    Effect.gen(function* () {
      const { ok, launch, view, json, env, sandbox } = yield* withAgent(SMALL_AGENT)
      yield* ok("send", "--agent", "small", "hello")
      // The container has the home under another path.
      const mount = `mount --bind "$0" ${sandbox.cwd} && mount -t tmpfs none "$0" && TORPOR_HOME=${sandbox.cwd} exec "$@"`
      const contained = (...args: ReadonlyArray<string>) =>
        launch([
          "unshare",
          "-rpf",
          "--mount-proc",
          "sh",
          "-c",
          mount,
          env.TORPOR_HOME,
          process.execPath,
          Terminal.TORPOR,
          ...args,
        ]).ended

      expect((yield* contained("serve")).stderr).toContain("already running")
      expect(JSON.parse((yield* contained("why", "work", "--json")).stdout).state).toBe("idle")

      expect(yield* view("work")).toMatchObject({ state: "idle", generation: 1 })
      expect(yield* json("receipts", "work")).toEqual([])
    }),
  )

  it.live.skipIf(!canNest)("that is shared with a container does not take a dead host's agent there for gone", () =>
    Effect.gen(function* () {
      const { ok, fails, launch, json } = yield* withAgent(SMALL_AGENT)
      // The daemon is killed, and the container lives on.
      const script = `"$@" serve & until "$@" ps | grep -q daemon; do :; done; "$@" send --agent small hello; kill -9 $!; echo killed; read _`
      const inside = ["sh", "-c", script, "sh", process.execPath, Terminal.TORPOR]
      yield* launch(["unshare", "-rpf", "--mount-proc", ...inside]).sees("killed")

      expect(yield* fails(5, ["send", "again"])).toContain("in another container and cannot be seen from here")
      expect(yield* json("receipts", "work")).not.toContainEqual(expect.objectContaining({ complete: true }))
      yield* ok("recover", "work", "--force")
      expect(yield* ok("send", "again")).toContain("again")
    }),
  )

  it.live("that was emptied is refused, and its journal is kept", () =>
    Effect.gen(function* () {
      const { ok, fails, view, home } = yield* withAgent(SMALL_AGENT)
      yield* ok("send", "--agent", "small", "hello")
      yield* Witness.kill((yield* view("work")).hostPid!)
      fs.truncateSync(home.storeFile)
      const journal = fs.readFileSync(`${home.storeFile}-wal`)

      expect(yield* fails(1, ["ps"])).toContain("it was emptied")
      expect(yield* fails(1, ["send", "hi"])).toContain(home.storeFile)
      expect(fs.readFileSync(`${home.storeFile}-wal`).equals(journal)).toBe(true)
    }),
  )

  it.live("that was removed under its daemon takes no message, and the daemon can still be stopped", () =>
    Effect.gen(function* () {
      const { ok, fails, view, home } = yield* withAgent(SMALL_AGENT)
      yield* ok("send", "--agent", "small", "hello")
      const { hostPid, pids } = yield* view("work")
      for (const suffix of ["", "-wal", "-shm"]) fs.rmSync(home.storeFile + suffix)

      expect(yield* fails(1, ["send", "lost"])).toMatch(/was removed.*torpor stop/)

      yield* ok("stop", "--wait")
      expect(yield* Effect.filter([hostPid!, ...pids], Witness.isAlive)).toEqual([])
      expect(yield* ok("send", "--agent", "small", "anew")).toBe("Heard anew\n")
    }),
  )

  it.live("that another program has locked refuses a message, and can still be read", () =>
    Effect.gen(function* () {
      const { ok, fails, home } = yield* withAgent(SMALL_AGENT)
      yield* ok("send", "--agent", "small", "hello")
      const other = Context.get(yield* Layer.build(Sqlite.layer(home.storeFile)), SqlClient)
      yield* other`BEGIN IMMEDIATE`

      expect(yield* ok("read", "work")).toContain("Heard hello")
      expect(yield* fails(1, ["send", "now?"])).toMatch(/locked.*torpor\.db/)

      yield* other`ROLLBACK`
      expect(yield* ok("send", "now")).toBe("Heard now\n")
      expect(yield* ok("read", "work")).not.toContain("now?")
    }),
  )

  it.live("that is damaged in the middle, or newer, is named with a way out and left as it was", () =>
    Effect.gen(function* () {
      const { ok, fails, home } = yield* withAgent(SMALL_AGENT)
      yield* ok("send", "--agent", "small", "hello")
      yield* ok("stop")
      for (const suffix of ["-wal", "-shm"]) fs.rmSync(home.storeFile + suffix, { force: true })
      const refuses = Effect.fnUntraced(function* (why: RegExp, ...commands: ReadonlyArray<ReadonlyArray<string>>) {
        const before = fs.readFileSync(home.storeFile)
        for (const command of commands) {
          const error = yield* fails(1, command)
          expect(error).toMatch(why)
          expect(error).toContain(home.storeFile)
        }
        expect(fs.readFileSync(home.storeFile).equals(before)).toBe(true)
      })
      // The file alone is a whole backup once its host has stopped.
      fs.copyFileSync(home.storeFile, `${home.storeFile}.copy`)
      const [tables]: any = yield* sql(`${home.storeFile}.copy`, "SELECT name, rootpage FROM sqlite_master")
      const whole = fs.readFileSync(home.storeFile)
      const damage = (table: string) => {
        const at = (tables.find(({ name }: any) => name === table).rootpage - 1) * 4096
        fs.writeFileSync(home.storeFile, Buffer.from(whole).fill(0xff, at, at + 4096))
      }

      const FORMAT_BYTE = 63
      fs.writeFileSync(home.storeFile, whole.with(FORMAT_BYTE, 99))
      yield* refuses(/Upgrade Torpor/, ["ps"], ["send", "hi"])
      damage("batches")
      yield* refuses(/malformed.*backup/, ["read", "work"])
      damage("threads")
      yield* refuses(/malformed.*backup/, ["ps"], ["send", "hi"])
    }),
  )
})

// Only Date.now jumps here, and macOS takes its start times from the real wall clock.
it.live.runIf(process.platform === "linux")(
  "on Linux, a jump of the clock neither unloads a thread early nor keeps it",
  () =>
    Effect.gen(function* () {
      const config = (idleTimeoutMs: number) =>
        ({ executionConnections: { idleUnload: { mode: "enforce", idleTimeoutMs } } }) as const
      const { launch, ok, view, until, sandbox, writeConfig } = yield* Terminal.make({ config: config(600_000) })
      const clock = join(sandbox.home, "clock.cjs")
      const jump = `process.on("SIGUSR2", () => console.log("jumped", (days = days ? -365 : 365)))`
      fs.writeFileSync(clock, `let days = 0; const { now } = Date; Date.now = () => now() + days * 864e5; ${jump}`)
      const daemon = launch([process.execPath, "--require", clock, Terminal.TORPOR, "serve"])
      yield* daemon.sees("Listening")
      yield* ok("send", "hello")

      daemon.child.kill("SIGUSR2")
      yield* daemon.sees("jumped 365")
      // Another thread's turn has the policy look at every deadline again.
      yield* ok("send", "-t", "other", "wait: 600")
      expect(yield* view("work")).toMatchObject({ state: "idle", blockers: [] })

      daemon.child.kill("SIGUSR2")
      yield* daemon.sees("jumped -365")
      writeConfig(config(100))
      for (const thread of ["work", "other"]) yield* until(thread, ({ state }) => state === "unloaded")
      expect(yield* ok("send", "recall")).toBe('Earlier you said: ["hello"]\n')
    }),
)

it.live("a folder is one thread by any link to it, and is missed when it is removed", () =>
  Effect.gen(function* () {
    const { ok, fails, json, sandbox } = yield* Terminal.make()
    const [real, link] = [join(sandbox.cwd, "real"), join(sandbox.cwd, "link")]
    fs.mkdirSync(real)
    fs.symlinkSync(real, link)
    yield* ok("send", "--cwd", link, "hello")
    yield* ok("unload", "real")
    expect(yield* ok("send", "--cwd", real, "recall")).toBe('Earlier you said: ["hello"]\n')
    expect(yield* json("ps")).toMatchObject([{ cwd: real }])

    fs.rmSync(real, { recursive: true })
    yield* ok("unload", "real")
    expect(yield* fails(4, ["send", "-t", "real", "hi"])).toContain(`${real} is gone. Restore the folder`)
    fs.mkdirSync(real)
    expect(yield* ok("send", "-t", "real", "recall")).toBe('Earlier you said: ["hello","recall"]\n')
  }),
)

it.live("a daemon whose files an upgrade has replaced goes on, and says how to replace it", () =>
  Effect.gen(function* () {
    const { launch, ok, fails } = yield* withAgent(SMALL_AGENT)
    const old = fs.mkdtempSync(`${dirname(Terminal.TORPOR)}-old-`)
    yield* Effect.addFinalizer(() => Effect.sync(() => fs.rmSync(old, { recursive: true, force: true })))
    fs.cpSync(dirname(Terminal.TORPOR), old, { recursive: true })
    const daemon = launch([process.execPath, join(old, "torpor.js"), "serve"])
    yield* daemon.sees("Listening")
    yield* ok("send", "--agent", "small", "hello")
    fs.rmSync(old, { recursive: true })

    expect(yield* ok("send", "again")).toBe("Heard again\n")
    expect(yield* fails(1, ["send", "-t", "new", "hi"])).toContain("torpor stop")
    yield* ok("stop")
    expect(yield* Witness.isAlive(daemon.child.pid!)).toBe(false)
    expect(yield* ok("send", "-t", "new", "hi")).toBe("You said: hi\n")
  }),
)

it.live("a daemon of another protocol version is named, with the way to end it", () =>
  Effect.gen(function* () {
    const { launch, fails } = yield* withAgent(SMALL_AGENT)
    const other = fs.mkdtempSync(`${dirname(Terminal.TORPOR)}-other-`)
    yield* Effect.addFinalizer(() => Effect.sync(() => fs.rmSync(other, { recursive: true })))
    const transform = (code: string) => code.replace(/export const VERSION = \d+/, "export const VERSION = 0")
    const plugins = [cli.plugins, { name: "older", transform }]
    yield* Effect.promise(() => build({ ...cli, plugins, output: { ...cli.output, dir: other } }))
    const daemon = launch([process.execPath, join(other, "torpor.js"), "serve"])
    yield* daemon.sees("Listening")

    for (const args of [["send", "hi"], ["stop"]]) {
      expect(yield* fails(1, args)).toContain(`version 0 of the protocol only. \`kill ${daemon.child.pid}\``)
    }
  }),
)
