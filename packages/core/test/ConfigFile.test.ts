import { lstatSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { expect, layer } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import * as Config from "../src/config/Config.ts"
import * as ConfigEdit from "../src/config/ConfigEdit.ts"
import * as ConfigFile from "../src/config/ConfigFile.ts"
import * as Home from "../src/config/Home.ts"

const MODE = ["executionConnections", "idleUnload", "mode"]
const idle = (idleUnload: object, rest = {}) => JSON.stringify({ executionConnections: { idleUnload }, ...rest })
const modeOf = (values: Config.Values) => values.executionConnections.idleUnload.mode

const folder = FileSystem.use((fs) => fs.makeTempDirectoryScoped())
const fileWith = (text: string) =>
  Effect.map(folder, (folder) => {
    writeFileSync(join(folder, "config.json"), text)
    return join(folder, "config.json")
  })
const read = (text: string, overrides?: Config.Input) =>
  Effect.flatMap(fileWith(text), (file) => ConfigFile.read(file, overrides))

const watching = Effect.fnUntraced(function* (file: string) {
  const config = Context.get(yield* Layer.build(ConfigFile.layer(file)), Config.Config)
  return (mode: Config.Mode) =>
    SubscriptionRef.changes(config).pipe(
      Stream.filter((values) => modeOf(values) === mode),
      Stream.runHead,
      Effect.andThen(SubscriptionRef.get(config)),
    )
})

layer(Layer.merge(NodeFileSystem.layer, Logger.layer([])), { excludeTestServices: true })((it) => {
  it.effect("reads comments, trailing commas, a byte-order mark, CRLF and $schema", () =>
    Effect.gen(function* () {
      const text = '\ufeff{\r\n "$schema": "x", // why\r\n "memory": { /* half */ "budget": "50%", },\r\n}\r\n'
      const { values, problem } = yield* read(text)
      expect({ values, problem }).toEqual({ values: Config.make({ memory: { budget: "50%" } }) })
    }),
  )

  it.effect("takes a missing file, a blank one, and one with only comments as the defaults", () =>
    Effect.gen(function* () {
      const defaults = { values: Config.make(), written: {} }
      expect(yield* ConfigFile.read(join(yield* folder, "none.json"))).toEqual(defaults)
      expect(yield* read("\n")).toEqual(defaults)
      expect(yield* read("// later\n/* maybe */\n")).toEqual(defaults)
    }),
  )

  it.effect("turns the mode off for a fault under idleUnload, even over an override, and keeps the rest", () =>
    Effect.gen(function* () {
      const text = idle(
        { mode: "enforce", idleTimeout: 5, jobs: 1, closeTimeoutMs: 500 },
        { memory: { budget: "1GiB" } },
      )
      const { values, problem } = yield* read(text, { executionConnections: { idleUnload: { mode: "enforce" } } })

      expect(values).toMatchObject({
        executionConnections: { idleUnload: { mode: "off", jobs: "leave", closeTimeoutMs: 500 } },
        memory: { budget: "1GiB" },
      })
      expect(problem?.fatal).toBe(false)
      expect(problem?.message).toContain("nearest is executionConnections.idleUnload.idleTimeoutMs")
      expect(problem?.message).toContain('idleUnload.jobs: expected "block" | "leave"')
    }),
  )

  it.effect.each([
    ['{ "mode": "enforce" }', "nearest is executionConnections.idleUnload.mode"],
    ['{ "agents": { "codex": { "comand": ["x"] } } }', "nearest is agents.codex.command"],
    ['{ "memory": { "budget": "lots" } }', "memory.budget: expected a size"],
    ['{ "__proto__": { "memory": 1 } }', "__proto__ is not a setting"],
    ["[]", "the whole file"],
    ['{\n"memory" {} }', "line 2"],
  ])("names the fault in %s", ([text, clue]) =>
    Effect.gen(function* () {
      expect((yield* read(text!)).problem).toEqual({ fatal: true, message: expect.stringContaining(clue!) })
    }),
  )

  it.effect("follows a file that is created, renamed into place, broken, and deleted with its folder", () =>
    Effect.gen(function* () {
      const file = join(yield* folder, "not", "yet", "config.json")
      const becomes = yield* watching(file)

      yield* ConfigEdit.set(file, MODE, "observe")
      yield* becomes("observe")
      writeFileSync(`${file}.new`, idle({ mode: "enforce" }, { memory: { budget: "1GiB" } }))
      renameSync(`${file}.new`, file)
      yield* becomes("enforce")
      writeFileSync(file, "{", { flag: "a" })
      expect((yield* becomes("off")).memory.budget).toBe("1GiB")
      writeFileSync(file, idle({ mode: "enforce" }))
      yield* becomes("enforce")
      rmSync(dirname(file), { recursive: true })
      yield* becomes("off")
      mkdirSync(dirname(file))
      writeFileSync(file, idle({ mode: "observe" }))
      yield* becomes("observe")
    }),
  )

  it.effect("follows and edits a linked file, which stays a link", () =>
    Effect.gen(function* () {
      const link = join(yield* folder, "config.json")
      symlinkSync(yield* fileWith("{}"), link)
      const becomes = yield* watching(link)

      for (const mode of ["observe", "enforce"] as const)
        yield* Effect.andThen(ConfigEdit.set(link, MODE, mode), becomes(mode))

      expect(lstatSync(link).isSymbolicLink()).toBe(true)
    }),
  )

  it.effect("keeps comments and line ends in an edit, and the whole file when it refuses one", () =>
    Effect.gen(function* () {
      const file = yield* fileWith('\ufeff// top\r\n{\r\n  "memory": { "budget": "1GiB" }, // why\r\n}\r\n')
      yield* ConfigEdit.set(file, MODE, "enforce")
      const edited = readFileSync(file, "utf8")

      expect(edited).toMatch(/\/\/ top\r\n[^]*\/\/ why\r\n/)
      expect(edited).not.toMatch(/[^\r]\n/)
      expect(modeOf((yield* ConfigFile.read(file)).values)).toBe("enforce")
      expect((yield* Effect.flip(ConfigEdit.set(file, MODE, "on"))).message).toContain("mode")
      expect(readFileSync(file, "utf8")).toBe(edited)
    }),
  )

  it.effect("refuses an edit that a second copy of the key would undo", () =>
    Effect.gen(function* () {
      const file = yield* fileWith('{ "memory": { "budget": "1GiB", "budget": "2GiB" } }')
      expect((yield* Effect.flip(ConfigEdit.set(file, ["memory", "budget"], "3GiB"))).message).toContain("twice")
    }),
  )

  it.effect("finds the home by TORPOR_HOME, or else by the XDG folders", () =>
    Effect.sync(() => {
      expect(Home.fromEnv({ TORPOR_HOME: "here", HOME: "/u" }).configFile).toBe(join(process.cwd(), "here/config.json"))
      expect(Home.fromEnv({ HOME: "/u", XDG_CONFIG_HOME: "/c", XDG_STATE_HOME: "relative" })).toMatchObject({
        configFile: "/c/torpor/config.json",
        storeFile: "/u/.local/state/torpor/torpor.db",
      })
    }),
  )

  it.effect("uses no socket folder that is not a folder of the user's own", () =>
    Effect.gen(function* () {
      const socketFolder = join(yield* folder, "run")
      symlinkSync(yield* folder, socketFolder)
      const error = yield* Effect.flip(Home.checkSocketFolder({ ...Home.make("."), socketFolder }))
      expect(error.message).toContain("not a folder of yours")
    }),
  )
})
